site_name: misspec
site_description: Fit, check and choose models when none of them is true.
site_dir: build/site
strict: true
exclude_docs: _site/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The site asks nothing of the network.
  icon: { logo: material/chart-bell-curve-cumulative }
  features: [navigation.tabs, navigation.indexes, navigation.footer, content.code.copy, search.highlight, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey, accent: blue }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey, accent: blue }
extra:
  generator: false
  polyfills: [assets/iframe-worker.js]
extra_css: [assets/manual.css]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that GitHub makes, so that one link serves both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

hooks: [docs/_site/reference.py]
plugins:
  - search: { separator: '[\s\-,:!=\[\]()"`/]+|\.(?!\d)' }
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            inherited_members: true
            line_length: 100
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true

nav:
  - Start here:
      - index.md
      - start/first-verdict.md
      - start/which-model.md
      - start/reading-the-verdict.md
      - Gallery:
          - start/gallery/index.md
          - An enzyme and a drug: start/gallery/enzyme.md
          - The Nile's flow: start/gallery/nile.md
          - Survival with cancer: start/gallery/survival.md
          - Lack of sleep: start/gallery/sleep.md
          - Counts of papers: start/gallery/papers.md
          - The timber in a tree: start/gallery/timber.md
      - Coming from other tools:
          - start/from-r-and-prism.md
          - start/from-emdcmp.md
          - start/from-bayesian-torch.md
  - Tasks:
      - How do I fit and compare curves?:
          - tasks/curves.md
          - tasks/noise.md
          - tasks/equations.md
          - tasks/uncertainty.md
      - Can I trust the verdict?:
          - tasks/checks.md
          - tasks/planning.md
          - tasks/calibration.md
          - tasks/criteria.md
      - What if my models are not formulas?:
          - tasks/adapters.md
          - tasks/simulators.md
          - tasks/choosing.md
          - tasks/extending.md
      - How sure is my network?:
          - tasks/networks.md
          - tasks/network-tables.md
          - tasks/network-tasks.md
          - tasks/objectives.md
          - tasks/evaluating.md
          - tasks/robustness.md
          - tasks/studies.md
      - Which model fits my neurons?:
          - tasks/pyloric.md
          - tasks/rhythms.md
          - tasks/fit-a-circuit.md
          - tasks/population.md
          - tasks/flows.md
      - How do I use more cores?: tasks/cluster.md
  - Explanations:
      - explanations/verdict.md
      - explanations/criteria.md
      - explanations/search.md
      - explanations/estimates.md
      - explanations/checking.md
      - explanations/draws.md
      - explanations/benchmarks.md
      - explanations/paper-results.md
      - explanations/architecture.md
      - explanations/contributing.md
  - Reference:
      - reference/installing.md
      - reference/models-file.md
      - reference/named-models.md
      - reference/tables.md
      - reference/datasets.md
      - reference/formats.md
      - reference/commands.md
      - reference/api.md
