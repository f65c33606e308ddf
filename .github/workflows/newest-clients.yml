# bigtablettl reads the Bigtable client's private layout, and spannerttl sits
# inside the Spanner client's calls. This finds a breaking release before users do.
name: Newest clients

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version: stable
      - uses: google-github-actions/setup-gcloud@v3
        with:
          install_components: bigtable,cloud-spanner-emulator
      - name: Upgrade the clients
        run: |
          go get cloud.google.com/go/bigtable@latest cloud.google.com/go/spanner@latest github.com/googleapis/go-sql-spanner@latest
          go mod tidy
          git diff go.mod
      - run: go test ./...
      - run: go test -tags spanner_vtproto ./spannerttl/...
