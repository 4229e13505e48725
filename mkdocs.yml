site_name: elam_cvx
strict: true
use_directory_urls: false # so that the built site opens from a folder

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            extensions: [.ci/show_defaults.py]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Guides:
      - Check another method: guides/check-a-method.md
      - guides/compare-solvers.md
      - guides/ablate-a-loss.md
      - Blend and ship: guides/blend-and-ship.md
  - Topics:
      - The method: method.md
      - Modelling: modelling.md
      - Atoms: atoms.md
      - Ranking: ranking.md
      - Solvers: solvers.md
      - Proofs: proofs.md
      - Studies: studies.md
      - Findings: findings.md
      - The paper: paper.md
      - Stacking: stacking.md
      - Several classes: classes.md
      - Decisions: decisions.md
      - Evaluation: evaluation.md
      - Export: export.md
      - Large data: scale.md
  - Reference:
      - Python:
          - reference/index.md
          - reference/problem.md
          - reference/estimators.md
          - reference/labels.md
          - reference/losses.md
          - reference/constraints.md
          - reference/atoms.md
          - reference/results.md
          - reference/metrics.md
          - reference/studies.md
          - reference/reports.md
          - reference/io.md
          - reference/integrations.md
      - command-line.md
      - formats.md
      - performance.md
      - architecture.md
