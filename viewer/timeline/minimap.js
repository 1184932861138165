// The whole run in a strip, with a frame around what is in view.
import { themed } from '../ui/colours.js';
import { freshPen } from './pen.js';
import { paintStrip } from './strip.js';

/** @type {{key: unknown[], image: ImageData | null}} */
const minimap = { key: [], image: null };

/** @param {HTMLCanvasElement} canvas @param {import('./scene.js').Scene} scene */
export function paintMinimap(canvas, scene) {
  const pen = freshPen(canvas, scene.shades.surface);
  const key = [scene.shades, canvas.width, canvas.height];
  if (!minimap.image || key.some((part, i) => part !== minimap.key[i])) {
    // The outermost ops of each track or, if there are none, its outermost spans.
    const outermost = (/** @type {string} */ holds) =>
      scene.lanes.filter(
        (lane, i) =>
          lane.holds === holds && (scene.lanes[i - 1]?.holds !== holds || scene.lanes[i - 1].track !== lane.track),
      );
    const lanes = outermost('ops').length > 0 ? outermost('ops') : outermost('spans');
    const { image } = paintStrip(lanes, scene.shades, scene.whole, canvas.width, canvas.height, false);
    Object.assign(minimap, { key, image: new ImageData(image.data.slice(), image.width) });
  }
  if (minimap.image) pen.putImageData(minimap.image, 0, 0);
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const [left, right] = scene.shown.map((ns) => ((ns - scene.whole[0]) / (scene.whole[1] - scene.whole[0])) * width);
  pen.fillStyle = scene.shades.surface;
  pen.globalAlpha = 0.5;
  pen.fillRect(0, 0, left, height);
  pen.fillRect(right, 0, width, height);
  pen.globalAlpha = 1;
  pen.strokeStyle = themed('text');
  pen.lineWidth = 1.5;
  if (right - left < width - 1) pen.strokeRect(left, 0.75, Math.max(right - left, 2), height - 1.5);
}
