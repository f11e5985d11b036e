-- expose: whether a port of a sandbox may be opened on the host. The caller asked for it, so it may.

---@type moonpit.Hook
return function(_, request)
  return request
end
