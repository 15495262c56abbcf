# The checks run in the project's own environment, so they match .ci/run.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: tools/run.sh ruff check --fix
        language: system
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: tools/run.sh ruff format
        language: system
        types: [python]
        require_serial: true
      - id: lint-imports
        name: import directions
        entry: tools/run.sh lint-imports
        language: system
        types: [python]
        pass_filenames: false
      - id: mypy
        name: mypy
        entry: tools/run.sh mypy
        language: system
        types: [python]
        pass_filenames: false
