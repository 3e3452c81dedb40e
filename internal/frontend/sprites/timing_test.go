package sprites

import (
	"net/http"
	"strings"
)

func testTiming(h harness) {
	const path = "/v1/sprites/timed"
	check := func(a answer) {
		h.Helper()
		lines := strings.Split(strings.TrimSpace(a.body), "\n")
		report := decode[struct{ Timing timingReport }](h.T, lines[len(lines)-1]).Timing
		if report.TotalMS <= 0 || report.Steps == nil {
			h.Errorf("no timing in %s", a.body)
		}
		var began float64
		for _, step := range report.Steps {
			if step.Name == "" || step.StartMS < began || step.StartMS+step.TookMS > report.TotalMS+0.001 {
				h.Errorf("%+v does not fit in %+v", step, report)
			}
			began = step.StartMS
		}
	}
	h.call("POST /v1/sprites?timing=soon", `{"name":"timed"}`, http.StatusBadRequest).has("timing must be true or false")
	check(h.call("POST /v1/sprites?timing=true", `{"name":"timed"}`, http.StatusCreated))
	h.call("POST "+path+"/checkpoint", "", http.StatusOK)
	check(h.call("POST "+path+"/checkpoints/v1/restore?timing=true", "", http.StatusOK))
	check(h.call("POST "+path+"/fork?timing=true", `{"names":["timed-copy"]}`, http.StatusCreated))
	h.call("POST "+path+"/hibernate", "", http.StatusOK)
	check(h.call("POST "+path+"/wake?timing=true", "", http.StatusOK))
	h.call("POST "+path+"/wake", "", http.StatusOK).lacks("timing")
}
