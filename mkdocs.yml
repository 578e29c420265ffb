site_name: zoomsweep
# The built site opens from the file system, and loads nothing from the network.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
extra_css: [style.css]

nav:
  - index.md
  - Guides: [guides/your-model.md, guides/table.md, guides/paper.md]
  - Running a search:
      [settings.md, python.md, functions.md, constraints.md, report.md, run-folder.md, cluster.md]
  - In other tools: [integrations.md, search.md, search-cv.md, hydra.md]
  - Tables: [data.md, ensemble.md, metrics.md, predict.md, estimators.md]
  - Background: [accuracy.md, performance.md, paper.md, dropout.md, architecture.md]
  - Reference: [reference/settings.md, reference/sweep.md, reference/surrogate.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true, pygments_style: default}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            show_signature_annotations: true
