# Signs in and runs Pulumi, in one job for each stack. The other hubspoke workflows call it.
name: hubspoke stacks

on:
  workflow_call:
    inputs:
      action:
        description: preview, up or drift
        type: string
        required: true
      stacks:
        description: A matrix from `hubspoke affected --format github`
        type: string
        required: true

defaults:
  run:
    shell: bash

jobs:
  stack:
    name: ${{ inputs.action }} ${{ matrix.stack }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(inputs.stacks) }}
    # Two environments, so that each can have its own credentials and reviewers.
    environment: ${{ matrix.environment }}${{ inputs.action != 'up' && '-preview' || '' }}
    permissions:
      contents: read
      id-token: write
    env:
      STACK: ${{ matrix.stack }}
      PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
      PULUMI_SKIP_UPDATE_CHECK: "true"
    steps:
      # Left empty, it tells the report that this stack's job failed before Pulumi ran.
      - run: touch "$RUNNER_TEMP/$STACK.json"
      - name: Refuse to undo later merges
        if: inputs.action == 'up' && github.run_attempt != '1'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          newest=$(gh api "repos/$GITHUB_REPOSITORY/commits/$GITHUB_REF_NAME" --jq .sha)
          if [ "$newest" != "$GITHUB_SHA" ]; then
            echo "::error::This run is for an outdated commit. Start a new one with 'Run workflow'."
            exit 1
          fi
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/hubspoke
      - uses: pulumi/actions@v6

      - if: vars.PULUMI_ORGANIZATION != ''
        uses: pulumi/auth-actions@v1
        with:
          organization: ${{ vars.PULUMI_ORGANIZATION }}
          requested-token-type: urn:pulumi:token-type:access_token:organization
      - if: vars.AWS_ROLE_ARN != ''
        uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - if: vars.GCP_WORKLOAD_IDENTITY_PROVIDER != ''
        uses: google-github-actions/auth@v2
        with:
          workload_identity_provider: ${{ vars.GCP_WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GCP_SERVICE_ACCOUNT }}
      - if: vars.GCP_WORKLOAD_IDENTITY_PROVIDER != ''
        uses: google-github-actions/setup-gcloud@v2
        with:
          install_components: gke-gcloud-auth-plugin
      - name: Write the kubeconfig where the stack files expect it
        env:
          KUBECONFIG_FILE: "~/.kube/config"
          KUBECONFIG_CONTENT: ${{ secrets.KUBECONFIG_CONTENT }}
        run: |
          [ -n "$KUBECONFIG_CONTENT" ] || exit 0
          file="${KUBECONFIG_FILE/#\~/$HOME}"
          umask 077
          mkdir -p "$(dirname "$file")"
          printf '%s\n' "$KUBECONFIG_CONTENT" > "$file"

      - name: Run Pulumi
        env:
          ACTION: ${{ inputs.action }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
          PULUMI_ORGANIZATION: ${{ vars.PULUMI_ORGANIZATION }}
        run: |
          options=(--stack "${PULUMI_ORGANIZATION:+$PULUMI_ORGANIZATION/}$STACK" --non-interactive)
          if [ "$ACTION" = up ]; then exec pulumi up --yes "${options[@]}"; fi
          if [ "$ACTION" = drift ]; then options+=(--refresh --expect-no-changes); fi
          status=0
          pulumi preview --json --show-sames "${options[@]}" > "$RUNNER_TEMP/$STACK.json" || status=$?
          jq -r '.diagnostics[]?.message' "$RUNNER_TEMP/$STACK.json"
          hubspoke diff --preview "$RUNNER_TEMP/$STACK.json" >> "$GITHUB_STEP_SUMMARY"
          exit "$status"
      - if: ${{ !cancelled() && inputs.action == 'preview' }}
        uses: actions/upload-artifact@v4
        with:
          name: preview-${{ matrix.stack }}
          path: ${{ runner.temp }}/${{ matrix.stack }}.json
          overwrite: true
          retention-days: 1
