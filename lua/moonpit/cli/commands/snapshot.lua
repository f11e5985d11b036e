-- moonpit snapshot
return require("moonpit.cli.workspace").subcommand(
  "snapshot",
  "Save a named sandbox's working directory as a tar.",
  "   moonpit snapshot --exclude node_modules web web.tar.zst"
)
