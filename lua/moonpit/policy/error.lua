-- error: the error that a caller gets.

---@type moonpit.Hook
return function(_, request)
  return request.error
end
