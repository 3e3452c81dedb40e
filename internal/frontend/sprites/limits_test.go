package sprites

import (
	"net/http"
	"strings"
	"testing"
)

func TestLimitsAndUsageKeepToTheirSchemas(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.call("PATCH /v1/limits", `{"creations":1,"creation_window_seconds":3600,"running":5,"warm":null}`, http.StatusOK)
	before := h.call("PATCH /v1/limits", `{"disk_bytes":-1}`, http.StatusOK).body
	for _, body := range []string{
		``, `[]`, `{"machines":1}`, `{"running":0,"warm":-2}`, `{"running":"0"}`, `{"running":1.5}`,
		`{"running":0,"runtime_seconds":18446744074}`, `{"running":0,"creation_window_seconds":null}`,
	} {
		h.call("PATCH /v1/limits", body, http.StatusBadRequest)
	}
	limits := func(body string) string { return strings.Split(body, `"used"`)[0] }
	if after := h.call("GET /v1/limits", "", http.StatusOK).body; limits(after) != limits(before) {
		t.Errorf("the refused changes made %s of %s", after, before)
	}
	h.call("POST /v1/sprites", `{"name":"more"}`, http.StatusTooManyRequests)
	h.call("GET /v1/usage/report?every=hour&prices=cpu-hour%3D1", "", http.StatusOK)
	h.call("GET /v1/usage/report?by=org&all_orgs=true&since=0001-01-02T00:00:00Z&until=9999-12-31T23:59:59Z", "", http.StatusOK)
	for _, query := range []string{"since=yesterday", "by=label", "every=week", "prices=cpu", "since=2026-02-01T00:00:00Z&until=2026-01-01T00:00:00Z"} {
		h.call("GET /v1/usage/report?"+query, "", http.StatusBadRequest)
	}
}
