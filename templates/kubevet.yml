# The GitLab CI component. gitlab/kubevet.gitlab-ci.yml is the same job for `include: remote`.
spec:
  inputs:
    image:
      description: The kubevet image.
    name:
      description: The job's name, and the key of its comment.
      default: kubevet
    stage:
      default: test
    paths:
      description: Files and folders, separated by spaces. The default is the configuration's paths, else everything.
      default: ""
    context:
      description: The kubeconfig context, such as path/to/project:agent-name.
      default: ""
    namespace:
      description: The namespace of objects that name none.
      default: ""
    changed-since:
      description: A ref, or auto. Empty checks everything.
      default: auto
    comment:
      description: Keep a note on the merge request. It needs the variable GITLAB_TOKEN.
      default: "true"
    rehearse:
      description: Set to "true" to deploy in a sandbox what the cluster cannot answer.
      default: ""
    cluster-state:
      description: Check with no cluster, in a sandbox that starts with this folder's objects.
      default: ""
    kube-version:
      description: The sandbox's Kubernetes version, such as "1.34". The default is that of the cluster or the snapshot.
      default: ""
---
"$[[ inputs.name ]]":
  # It has no `rules`, and so runs in the pipelines that the project has. A rule for merge requests would start one with
  # this job alone, by which GitLab would then let a request merge whatever its other jobs say.
  stage: $[[ inputs.stage ]]
  image:
    name: $[[ inputs.image ]]
    entrypoint: [""]
  variables:
    GIT_DEPTH: "0"
    KUBEVET_WITH_PATHS: $[[ inputs.paths ]]
    KUBEVET_WITH_CONTEXT: $[[ inputs.context ]]
    KUBEVET_WITH_NAMESPACE: $[[ inputs.namespace ]]
    KUBEVET_WITH_CHANGED_SINCE: $[[ inputs.changed-since ]]
    KUBEVET_WITH_COMMENT: $[[ inputs.comment ]]
    KUBEVET_WITH_COMMENT_KEY: $[[ inputs.name ]]
    KUBEVET_WITH_REHEARSE: $[[ inputs.rehearse ]]
    KUBEVET_WITH_CLUSTER_STATE: $[[ inputs.cluster-state ]]
    KUBEVET_WITH_KUBE_VERSION: $[[ inputs.kube-version ]]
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
