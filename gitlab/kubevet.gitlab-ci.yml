# For `include: remote`, which works from any GitLab instance. Set KUBEVET_IMAGE, and any other KUBEVET_* variable.
kubevet:
  # It has no `rules`, and so runs in the pipelines that the project has. A rule for merge requests would start one with
  # this job alone, by which GitLab would then let a request merge whatever its other jobs say.
  stage: test
  image:
    name: $KUBEVET_IMAGE
    entrypoint: [""]
  variables:
    GIT_DEPTH: "0"
    KUBEVET_CHANGED_SINCE: auto
    KUBEVET_COMMENT: "true"
  script:
    - |
      # The checkout belongs to the runner's user, and the image runs as another.
      export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.directory GIT_CONFIG_VALUE_0="$CI_PROJECT_DIR"
      # GitLab caches only inside the checkout, where a change could otherwise plant a program.
      [ -z "$(git ls-files -- .kubevet-cache)" ] || rm -rf .kubevet-cache
      export KUBEVET_CACHE_DIR="$CI_PROJECT_DIR/.kubevet-cache"
      mkdir -p "$KUBEVET_CACHE_DIR" && echo '*' >"$KUBEVET_CACHE_DIR/.gitignore"
      # A job's variables would hide the project's, so these count only where they are set.
      for name in $(env | sed -n 's/^KUBEVET_WITH_\([A-Z_]*\)=..*/\1/p'); do
        export "KUBEVET_$name=$(printenv "KUBEVET_WITH_$name")"
      done
      export KUBEVET_INSTALL_SANDBOX="${KUBEVET_INSTALL_SANDBOX:-true}"
      set -f
      kubevet check --junit kubevet-junit.xml --output gitlab-codequality=kubevet-codequality.json -- ${KUBEVET_PATHS:-}
  cache:
    key: kubevet
    paths: [.kubevet-cache]
    when: always
  artifacts:
    when: always
    reports:
      junit: kubevet-junit.xml
      codequality: kubevet-codequality.json
