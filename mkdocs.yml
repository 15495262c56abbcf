site_name: mmikl
site_description: Teach an OpenMMLab model new labels without its old data
strict: true
hooks: [docs/hooks.py]
exclude_docs: hooks.py
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
watch: [README.md, CONTRIBUTING.md]

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra_css: [site.css]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Getting started:
      - Overview: index.md
      - Installing: install.md
      - Glossary: glossary.md
      - "Tutorial: new keypoints": tutorials/keypoints.md
      - "Tutorial: new classes": tutorials/boxes.md
      - "Tutorial: several label files": tutorials/several-files.md
      - "Tutorial: animals in video": tutorials/animals.md
  - Tasks:
      - Adding labels: adding.md
      - Judging a model: judging.md
      - When a step disappoints: troubleshooting.md
      - Several label files: several-files.md
      - Keypoints from a few labels: low-shot.md
      - Masks: masks.md
      - Changing a model's labels: editing.md
      - Predicting on images and video: video.md
      - Picking what to label: picking.md
      - Several animals in a frame: animals.md
      - Writing label files: convert.md
      - ONNX: onnx.md
      - Interruptions: interruptions.md
      - Several GPUs: several-gpus.md
      - Research protocols: protocols.md
      - Your own method: own-method.md
  - Methods:
      - The default method: keep.md
      - Lock: lock.md
      - Rehearsal: rehearsal.md
      - What a step chooses: recipe.md
      - KAMP: kamp.md
      - Keypoint baselines: baselines.md
      - GDA and detection baselines: gda.md
      - Landmark agents: cgcrl.md
      - Results: results.md
  - Reference:
      - Commands and Python: commands.md
      - Every option: reference.md
      - Models: models.md
      - Label files: labels.md
      - Image formats: images.md
      - The model directory: model-directory.md
      - Components: components.md
      - Promises: promises.md
      - Architecture: architecture.md
      - Contributing: contributing.md
