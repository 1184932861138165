# All that building opscope and running its unit tests needs, on any Linux:
#   conda env create -f environment.yml && conda activate opscope && make
name: opscope
channels:
  - conda-forge
dependencies:
  - gxx 14.*
  - cmake
  - make
  - ninja
  - esbuild
  - glslang
  - cli11
  - cpp-httplib
  - elfutils
  - fmt
  - icu
  - libcapstone
  - libpng
  - libsqlite
  - libvulkan-headers
  - ncurses
  - nlohmann_json
  - opencl-headers
  - prometheus-cpp
  - simdjson
  - tomlplusplus
  - yaml-cpp
  - zlib
  - zstd-static
  - gmock
  - gtest
  - rapidcheck
  - python
  - pip
  - pip:
      - XStatic-dagre==0.6.4.1
