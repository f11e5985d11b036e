-- The labels that moonpit puts on containers. The first two are those of agent-container-sandbox.
return {
  CREATOR = "created-by",
  CREATOR_VALUE = "agent-container-sandbox",
  FINGERPRINT = "agent-container-sandbox.spec-fingerprint",
  FORMAT = "moonpit.format",
  FORMAT_VALUE = "1",
  FIELDS = "moonpit.fields",
  SPEC = "moonpit.spec",
  LIFETIME = "moonpit.lifetime",
  SERVICE = "moonpit.service",
  NONCE = "moonpit.nonce",
  HELPER = "moonpit.helper",
}
