package cli

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/bench"
)

// benchReport is meant to be passed on, so it has no field for a host's or an organization's name.
type benchReport struct {
	Time      time.Time        `json:"time"`
	Version   string           `json:"version"`
	Isolation client.Isolation `json:"isolation"`
	Accel     string           `json:"accel,omitempty"`
	Hardware  client.Hardware  `json:"hardware,omitzero"`
	Figures   []benchFigure    `json:"figures"`
	Failures  []benchFailure   `json:"failures"`
}

type benchFigure struct {
	Measure string `json:"measure"`
	Label   string `json:"label"`
	Runs    int    `json:"runs"`
	Took    spread `json:"took"`
	Read    spread `json:"memory_read,omitzero"`
	Pause   spread `json:"source_paused,omitzero"`
}

type benchFailure struct {
	Measure string `json:"measure"`
	Error   string `json:"error"`
}

type spread struct {
	MedianMS float64 `json:"median_ms"`
	P95MS    float64 `json:"p95_ms"`
	text     string
}

func spreadOf(s bench.Samples) spread {
	if len(s) == 0 {
		return spread{}
	}
	return spread{float64(s.Median().Microseconds()) / 1000, float64(s.P95().Microseconds()) / 1000, s.String()}
}

func newBenchReport(server client.ServerInfo, isolation client.Isolation) *benchReport {
	r := &benchReport{
		Time: time.Now().UTC().Truncate(time.Second), Version: server.Version, Isolation: isolation, Hardware: server.Hardware,
		Figures: []benchFigure{}, Failures: []benchFailure{},
	}
	if isolation == client.VM {
		r.Accel = server.Accel
	}
	return r
}

func (r *benchReport) add(measure string, figures []bench.Figure) {
	for _, f := range figures {
		r.Figures = append(r.Figures, benchFigure{measure, f.Label, len(f.Took), spreadOf(f.Took), spreadOf(f.Read), spreadOf(f.Pause())})
	}
}

func (r *benchReport) boundary() string {
	return string(r.Isolation) + map[string]string{"kvm": " under KVM", "tcg": " under emulation (tcg)"}[r.Accel]
}

func (r *benchReport) write(w io.Writer) error {
	host := bench.Describe(r.Hardware)
	if r.Hardware == (client.Hardware{}) {
		host = "unknown; a server tells only its operator, and an older one nobody"
	}
	if err := writeTable(w, [][]string{{"Version:", r.Version}, {"Isolation:", r.boundary()}, {"Host:", host}}); err != nil || len(r.Figures) == 0 {
		return err
	}
	rows := [][]string{{"MEASURE", "RUNS", "MEDIAN / P95", "ALL MEMORY READ", "SOURCE PAUSED"}}
	for _, f := range r.Figures {
		rows = append(rows, []string{f.Label, strconv.Itoa(f.Runs), f.Took.text, f.Read.text, f.Pause.text})
	}
	if _, err := fmt.Fprintln(w); err != nil {
		return err
	}
	return writeTable(w, rows)
}
