-- moonpit diff
return require("moonpit.cli.workspace").subcommand(
  "diff",
  "List what was added (A), changed (M) and removed (D) since a snapshot.",
  "   moonpit diff web web.tar.zst"
)
