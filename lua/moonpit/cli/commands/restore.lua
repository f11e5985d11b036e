-- moonpit restore
return require("moonpit.cli.workspace").subcommand(
  "restore",
  "Make a named sandbox's working directory equal to a snapshot.",
  "   moonpit restore web web.tar.zst"
)
