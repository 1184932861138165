#version 450
// Reads the buffer, or else multiplies and adds in eight independent chains. The result is as good as never stored.
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { vec4 data[]; };
layout(push_constant) uniform Work { uint threads; uint rounds; uint reads; };

void main() {
  const uint thread = gl_GlobalInvocationID.x;
  vec4 sum = vec4(0);
  if (reads != 0) {
    for (uint round = 0; round < rounds; ++round) sum += data[thread + round * threads];
  } else {
    const vec4 factor = data[0] + vec4(0.5, 0.4, 0.3, 0.2);
    vec4 a = vec4(thread), b = a + 1, c = a + 2, d = a + 3, e = a + 4, f = a + 5, g = a + 6, h = a + 7;
    for (uint round = 0; round < rounds; ++round) {
      a = fma(a, factor, factor); b = fma(b, factor, factor); c = fma(c, factor, factor); d = fma(d, factor, factor);
      e = fma(e, factor, factor); f = fma(f, factor, factor); g = fma(g, factor, factor); h = fma(h, factor, factor);
    }
    sum = a + b + c + d + e + f + g + h;
  }
  if (sum.x + sum.y + sum.z + sum.w == -1.5) data[1] = sum;
}
