- id: kubevet
  name: kubevet
  description: Ask the cluster whether the pushed commits would deploy.
  entry: kubevet hook pre-push
  language: rust
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  verbose: true
- id: kubevet-system
  name: kubevet
  description: The same, with the kubevet on PATH.
  entry: kubevet hook pre-push
  language: system
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  verbose: true
