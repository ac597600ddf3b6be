site_name: outlive
site_description: Survival prognosis when patients differ in ways no one measured
strict: true

theme:
  name: material
  font: false
  palette:
    primary: blue grey
  features: [content.code.copy, navigation.sections, navigation.footer]

validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_options: { warn_missing_types: false }
            heading_level: 3
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

nav:
  - index.md
  - Tutorials:
      - cox.md
      - competing-risks.md
      - frailty.md
      - bayes.md
      - joint-models.md
      - latent-classes.md
      - scores.md
  - The classical toolkit:
      - curves.md
      - aft.md
      - metrics.md
      - contrasts.md
  - Using outlive:
      - data.md
      - missing-values.md
      - command-line.md
      - saving.md
      - exporting.md
  - Reference:
      - models.md
      - r-users.md
      - limits.md
      - simulation.md
      - bayes-accuracy.md
      - calibration.md
      - performance.md
      - api.md
      - architecture.md
