# From a clone: conda env create -f environment.yml && conda activate daskmr
name: daskmr
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.11,<3.15
  - backports.zstd >=1.0
  - bokeh >=3.1
  - click >=8.2
  - cloudpickle >=3.1.2
  - cryptography >=42
  - dask-core >=2026.8
  - distributed >=2026.8
  - fsspec >=2025.3
  - llvmlite >=0.44
  - locket >=1.0
  - numba >=0.61
  - numpy >=2.0
  - openpyxl >=3.1
  - pandas >=2.2.2
  - platformdirs >=4.0
  - prometheus_client >=0.20
  - psutil >=5.9
  - pyarrow >=24
  - pyogrio >=0.10
  - pytest >=8
  - pytest-timeout
  - rich >=13
  - pip
  - pip:
      - --editable .
