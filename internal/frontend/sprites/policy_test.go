package sprites

import "net/http"

func testBadPolicies(h harness) {
	const privileges, resources = "/v1/sprites/bound/policy/privileges", "/v1/sprites/bound/policy/resources"
	h.create("bound")
	h.call("POST "+privileges, `{"profile":"minimal"}`, http.StatusNoContent)
	h.call("POST "+resources, `{"memory":{"limit_mb":64}}`, http.StatusNoContent)
	for _, bad := range []struct{ path, body, want string }{
		{privileges, ``, "use DELETE"},
		{privileges, " null\n", "use DELETE"},
		{privileges, `[]`, "JSON object"},
		{privileges, `{"profile":"standard"} x`, "not valid JSON"},
		{privileges, `{"no_new_privileges":true}`, "unknown field"},
		{privileges, `{"profile":"strict"}`, "minimal, standard or privileged"},
		{privileges, `{"devices":"fuse"}`, "devices"},
		{privileges, `{"devices":["/etc/passwd"]}`, "not a device"},
		{resources, ``, "use DELETE"},
		{resources, `null`, "use DELETE"},
		{resources, `{"limit_mb":64}`, "unknown field"},
		{resources, `{"memory":{"limitMB":64}}`, "unknown field"},
		{resources, `{"memory":{"autoscale":true}}`, "memory.limit_mb cannot be 0"},
		{resources, `{"memory":{"limit_mb":64.5}}`, "memory.limit_mb"},
		{resources, `{"memory":{"limit_mb":31}}`, "between 32MiB"},
		{resources, `{"memory":{"limit_mb":17592186044928}}`, "memory.limit_mb cannot be"}, // wraps around to 512 MiB
	} {
		h.call("POST "+bad.path, bad.body, http.StatusBadRequest).has(bad.want)
	}
	h.call("GET "+privileges, "", http.StatusOK).has(`{"profile":"minimal"}`)
	h.call("GET "+resources, "", http.StatusOK).has(`"limit_mb":64`)
	for _, path := range []string{privileges, resources} {
		h.call("DELETE "+path, "", http.StatusNoContent)
		h.call("GET "+path, "", http.StatusOK).has(`{}`)
	}
	h.call("DELETE /v1/sprites/bound", "", http.StatusNoContent)
}
