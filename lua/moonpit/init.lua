-- moonpit: hardened containers for code that is not trusted. docs/api.md is the reference.
local tasks = require "moonpit.task"

return {
  version = "0.1.0",

  connect = require("moonpit.client").connect,
  spec = require("moonpit.spec").new,
  provisioner = require("moonpit.provisioner").new,
  sandbox = require("moonpit.sandbox").open,
  managed = require("moonpit.managed").open,
  with = require("moonpit.managed").with,
  pool = require("moonpit.fleet.pool").new,
  resume = require("moonpit.resume").resume,
  fork = require("moonpit.resume").fork,
  errors = require "moonpit.errors",

  task = tasks.start,
  step = tasks.step,
  run = tasks.run,
  sleep = tasks.sleep,
  wait_all = tasks.wait_all,
  wait_any = tasks.wait_any,
  descriptor = tasks.descriptor,
  timeout = tasks.timeout,
  now = require("moonpit.core").now,
}
