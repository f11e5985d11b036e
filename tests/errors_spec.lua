local errors = require("moonpit").errors

describe("errors", function()
  it("form one hierarchy", function()
    for name in
      ([[DockerImageNotFound MissingTimeoutError MissingPythonError ContainerReuseError EngineError
      NotFoundError SandboxGoneError ProtocolError TimeoutError CancelledError FileError PolicyError
      UnsupportedError]]):gmatch("%S+")
    do
      assert.equal(errors.SandboxError, errors[name].parent)
    end
    local err = errors.SpecMismatchError("why", { reason = "drifted" })
    assert.is_true(err:is("SandboxError") and err:is(errors.ContainerReuseError) and err:is("SpecMismatchError"))
    assert.is_false(err:is("ContainerNotRunningError"))
    assert.same({ "spec_mismatch", "why", "drifted", false }, { err.code, err.message, err.reason, err.retryable })
    assert.equal("got SpecMismatchError: why", "got " .. err)
    assert.matches('did you mean "TimeoutError"', select(2, pcall(err.is, err, "TimeoutErorr")))
    assert.is_false(errors.is("text") or errors.is(nil) or errors.is {})
  end)

  it("take new classes, once each", function()
    local err = errors.define("OverQuotaError", "PolicyError")("too many")
    assert.same({ "over_quota", true }, { err.code, err:is("PolicyError") })
    assert.matches("exists", select(2, pcall(errors.define, "OverQuotaError")))
    assert.matches("unknown error class", select(2, pcall(errors.define, "OrphanError", "Nobody")))
    assert.is_nil(errors.OrphanError)
  end)

  it("are returned by attempt, which lets misuse go on up", function()
    local err = errors.EngineError("down")
    assert.same({ nil, err }, { errors.attempt(error, err) })
    assert.same({ false, "misuse" }, { pcall(errors.attempt, error, "misuse", 0) })
  end)

  it("are caught by pcall, which lets a failed allocation go on up", function()
    assert.same({ true, 1, nil, 3 }, { errors.pcall(table.unpack, { 1, nil, 3 }, 1, 3) })
    assert.same({ false, "bad input" }, { errors.pcall(error, "bad input", 0) })
    assert.same({ false, errors.NO_MEMORY }, { pcall(errors.pcall, error, errors.NO_MEMORY, 0) })
  end)
end)
