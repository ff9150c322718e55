# The actions are pinned by commit, so nothing else would move them.
version: 2
updates:
  - package-ecosystem: github-actions
    directories: [/, /.github/actions/setup]
    schedule:
      interval: monthly
    groups:
      actions:
        patterns: ["*"]
