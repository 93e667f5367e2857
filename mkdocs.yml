site_name: echowell
site_description: Echo state networks for text and time series
site_dir: build/manual
use_directory_urls: false # So that the built pages open from the disk.
exclude_docs: "*.py"
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # Load nothing from elsewhere.
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    primary: white
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            members_order: source
            filters: ["!^_"]
            docstring_section_style: list
            docstring_options: { warnings: false }

nav:
  - Start: index.md
  - Tutorials:
      - tutorials/tickets.md
      - tutorials/shop.md
      - tutorials/machine.md
      - tutorials/reservoir.md
  - Guides:
      - guides/text.md
      - guides/labelling.md
      - guides/embeddings.md
      - guides/series.md
      - guides/forecasting.md
      - guides/sensors.md
      - guides/export.md
      - guides/reservoirs.md
      - guides/reservoirpy.md
      - guides/tables.md
      - guides/tuning.md
      - guides/deploying.md
      - guides/scaling.md
  - Methods:
      - methods/text.md
      - methods/series.md
      - methods/forecasting.md
      - architecture.md
  - Results:
      - results/reservoir.md
      - results/text.md
      - results/series.md
      - results/forecasting.md
      - results/speed.md
      - results/memory.md
      - results/text-study.md
  - Reference:
      - api.md
      - files.md
      - server.md
      - model-file.md
