-- open: whether and how a sandbox opens on a container. Whoever reaches the engine could enter any, so all may.

---@type moonpit.Hook
return function(_, request)
  return request
end
