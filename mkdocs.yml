site_name: reldl
site_description: Deep learning on relational databases, from a URL and a SQL task to scores.
site_dir: build/site
strict: true
use_directory_urls: false  # So that the built pages also open from a folder.
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The pages fetch nothing from other sites.
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.tabs, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Switch to dark colours}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Switch to light colours}
extra_css: [style.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 4}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., connectors]
          options:
            docstring_section_style: list
            docstring_options: {returns_named_value: false, returns_multiple_items: false}
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - start/install.md
      - Tutorial: start/tutorial.md
      - start/glossary.md
  - Guide:
      - guide/index.md
      - guide/schema.md
      - guide/tasks.md
      - guide/leakage.md
      - guide/models.md
      - guide/evaluation.md
      - guide/explaining.md
      - guide/ranking.md
      - guide/few-labels.md
  - How-to:
      - how-to/index.md
      - how-to/connect.md
      - how-to/read-files.md
      - how-to/check-a-new-database.md
      - how-to/correct-the-schema.md
      - how-to/late-data.md
      - how-to/link-rows.md
      - how-to/predict-a-column.md
      - how-to/own-labels.md
      - how-to/choose-a-model.md
      - how-to/large-databases.md
      - how-to/resume-and-distribute.md
      - how-to/report.md
      - how-to/store-scores.md
      - how-to/score-every-night.md
      - how-to/check-old-scores.md
      - how-to/serve.md
      - how-to/similar-entities.md
      - how-to/impute.md
      - how-to/anomalies.md
      - how-to/own-modules.md
      - how-to/pyg.md
  - Reference:
      - reference/index.md
      - reference/api.md
      - reference/command.md
      - Data:
          - reference/sources.md
          - reference/files.md
          - reference/schema.md
          - reference/edges.md
          - reference/snapshots.md
      - Tasks:
          - reference/tasks.md
          - reference/leakage.md
          - reference/ranking.md
      - Models:
          - reference/models.md
          - reference/layers.md
          - reference/encoders.md
          - reference/across.md
          - reference/plans.md
          - reference/pretraining.md
          - reference/pyg.md
      - Inspection:
          - reference/evaluation.md
          - reference/explaining.md
          - reference/views.md
          - reference/embeddings.md
          - reference/imputing.md
          - reference/anomalies.md
      - Running:
          - reference/model-file.md
          - reference/writing.md
          - reference/monitoring.md
          - reference/memory.md
          - reference/distributed.md
          - reference/processes.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/accuracy.md
      - benchmarks/speed.md
      - benchmarks/scale.md
      - benchmarks/parts.md
      - benchmarks/plans.md
      - benchmarks/inference.md
      - benchmarks/tools.md
  - Contributing:
      - contributing/index.md
      - contributing/layout.md
      - contributing/fit-and-predict.md
      - contributing/extending.md
      - contributing/manual.md
