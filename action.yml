name: kubevet
description: Ask a Kubernetes cluster, before the merge, whether a change will deploy.
branding: {icon: check-circle, color: blue}

inputs:
  paths:
    description: Files and folders, one per line. The default is the configuration's paths, else the whole repository.
  kubeconfig:
    description: The text of a kubeconfig, from a secret. The default is the runner's own.
  context:
    description: The kubeconfig context.
  namespace:
    description: The namespace of objects that name none.
  create-namespace:
    description: "`true` if the deployer creates that namespace."
  deployer:
    description: auto, kubectl, argocd, flux, helm or spinnaker.
  sync-option:
    description: Argo CD's application-level options, separated by commas.
  server-side:
    description: "`true` for kubectl's server-side apply."
  declared-only:
    description: "`true` to check only what an Application, a Flux object or a helmfile deploys."
  changed-since:
    description: A ref, or `auto`, to check only what the change affects.
  diff:
    description: "`true` to show what would change in the cluster."
  stand-in-namespace:
    description: An empty namespace that answers for new ones.
  rehearse:
    description: "`true` to deploy in a sandbox what the cluster cannot answer."
  sandbox:
    description: "`true` to check with no cluster."
  cluster-state:
    description: The folder of objects that the sandbox starts with.
  kube-version:
    description: The sandbox's Kubernetes version, such as 1.34. The default is that of the cluster or the snapshot.
  on-fallback:
    description: warn or fail.
  on-unchecked:
    description: warn or fail.
  on-warning:
    description: warn or fail.
  on-deletion:
    description: warn or fail, for a deletion that loses data or a whole unit.
  on-existing:
    description: warn or fail.
  config:
    description: The configuration file, if not .kubevet.yaml.
  comment:
    description: "`true` to keep a comment on the pull request. It needs `pull-requests: write`."
  comment-key:
    description: Tells this check's comment from those of other checks.
  pr:
    description: The pull request's number, where the event has none.
  token:
    description: The token for the comment, and for the release of a private copy.
    default: ${{ github.token }}
  arguments:
    description: Further arguments, one per line.
  binary:
    description: A kubevet to use. The default is this version's release, else a build from source.
  releases:
    description: The URL of a folder with that release's files, where the action's own repository does not have them.
  cache:
    description: "`false` to keep nothing between runs."
    default: "true"

outputs:
  outcome:
    description: pass, fail or undecided.
    value: ${{ steps.check.outputs.outcome }}
  accepted:
    description: The number of accepted objects.
    value: ${{ steps.check.outputs.accepted }}
  rejected:
    description: The number of rejected objects.
    value: ${{ steps.check.outputs.rejected }}
  unchecked:
    description: The number of unchecked objects.
    value: ${{ steps.check.outputs.unchecked }}
  skipped:
    description: The number of objects that the deployer would not send.
    value: ${{ steps.check.outputs.skipped }}
  fell-back:
    description: The number of objects checked by a fallback.
    value: ${{ steps.check.outputs.fell-back }}
  removed:
    description: The number of objects that the change removes from the repository.
    value: ${{ steps.check.outputs.removed }}
  left-behind:
    description: The number of those that stay in the cluster.
    value: ${{ steps.check.outputs.left-behind }}
  warnings:
    description: The number of warnings.
    value: ${{ steps.check.outputs.warnings }}
  junit:
    description: The path of the JUnit report.
    value: ${{ steps.check.outputs.junit }}
  json:
    description: The path of the JSON report.
    value: ${{ steps.check.outputs.json }}
  sarif:
    description: The path of the SARIF report.
    value: ${{ steps.check.outputs.sarif }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action/install"'
      env:
        BINARY: ${{ inputs.binary }}
        RELEASES: ${{ inputs.releases }}
        TOKEN: ${{ inputs.token }}
    # Only the run knows whether it needs a sandbox, since .kubevet.yaml can ask for one.
    - if: inputs.cache == 'true'
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ~/.cache/kubevet/sandbox
        key: kubevet-sandbox-${{ runner.os }}-${{ runner.arch }}-${{ inputs.kube-version }}-
        restore-keys: kubevet-sandbox-${{ runner.os }}-${{ runner.arch }}-${{ inputs.kube-version }}-
    - if: inputs.cache == 'true'
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ~/.cache/kubevet/renders
        key: kubevet-renders-${{ runner.os }}-${{ runner.arch }}-
        restore-keys: kubevet-renders-${{ runner.os }}-${{ runner.arch }}-
    - id: check
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action/check"'
      env:
        BINARY: ${{ steps.install.outputs.path }}
        PATHS: ${{ inputs.paths }}
        ARGUMENTS: ${{ inputs.arguments }}
        KUBECONFIG_TEXT: ${{ inputs.kubeconfig }}
        GITHUB_TOKEN: ${{ inputs.token }}
        WITH_CONTEXT: ${{ inputs.context }}
        WITH_NAMESPACE: ${{ inputs.namespace }}
        WITH_CREATE_NAMESPACE: ${{ inputs.create-namespace }}
        WITH_DEPLOYER: ${{ inputs.deployer }}
        WITH_SYNC_OPTION: ${{ inputs.sync-option }}
        WITH_SERVER_SIDE: ${{ inputs.server-side }}
        WITH_DECLARED_ONLY: ${{ inputs.declared-only }}
        WITH_CHANGED_SINCE: ${{ inputs.changed-since }}
        WITH_DIFF: ${{ inputs.diff }}
        WITH_STAND_IN_NAMESPACE: ${{ inputs.stand-in-namespace }}
        WITH_REHEARSE: ${{ inputs.rehearse }}
        WITH_SANDBOX: ${{ inputs.sandbox }}
        WITH_CLUSTER_STATE: ${{ inputs.cluster-state }}
        WITH_KUBE_VERSION: ${{ inputs.kube-version }}
        WITH_ON_FALLBACK: ${{ inputs.on-fallback }}
        WITH_ON_UNCHECKED: ${{ inputs.on-unchecked }}
        WITH_ON_WARNING: ${{ inputs.on-warning }}
        WITH_ON_DELETION: ${{ inputs.on-deletion }}
        WITH_ON_EXISTING: ${{ inputs.on-existing }}
        WITH_CONFIG: ${{ inputs.config }}
        WITH_COMMENT: ${{ inputs.comment }}
        WITH_COMMENT_KEY: ${{ inputs.comment-key }}
        WITH_PR: ${{ inputs.pr }}
    - if: always() && inputs.cache == 'true' && steps.check.outputs.new-sandbox != ''
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ~/.cache/kubevet/sandbox
        key: kubevet-sandbox-${{ runner.os }}-${{ runner.arch }}-${{ inputs.kube-version }}-${{ steps.check.outputs.new-sandbox }}
    - if: always() && inputs.cache == 'true' && steps.check.outputs.new-renders != ''
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ~/.cache/kubevet/renders
        key: kubevet-renders-${{ runner.os }}-${{ runner.arch }}-${{ steps.check.outputs.new-renders }}
