site_name: warpwood
strict: true
use_directory_urls: false
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]
theme:
  name: readthedocs
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions: [pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            # Overloads carry the types of answers, so an implementation's own annotation says little.
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            members_order: source
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false
nav:
  - Home: index.md
  - Basics:
      - Tutorial: tutorial.md
      - glossary.md
      - arrays.md
  - Structures:
      - trees.md
      - tries.md
      - queues.md
      - joins.md
      - points.md
      - graphs.md
  - Loops and models:
      - loops.md
      - torch-and-jax.md
      - refs.md
  - Files and tools:
      - files.md
      - tables.md
      - command-line.md
      - dask.md
  - examples.md
  - performance.md
  - Project:
      - architecture.md
      - contributing.md
      - changelog.md
