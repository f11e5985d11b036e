-- create: the last word on what the backend sends to its engine.

---@type moonpit.Hook
return function(_, request)
  return request.body
end
