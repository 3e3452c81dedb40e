package e2b

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/catalog/template"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/oci"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

const (
	ticketParam = "ticket"
	// reasonEntries is how much of a failed step's log its reason repeats.
	reasonEntries = 20
)

func (a *api) requestBuild(w http.ResponseWriter, r request) error {
	var body struct {
		Name  string   `json:"name"`
		Alias string   `json:"alias"` // what name has replaced
		Tags  []string `json:"tags"`
		// These cannot overflow as bytes.
		CPUCount      int32 `json:"cpuCount"`
		MemoryMB      int32 `json:"memoryMB"`
		MinFreeDiskMB int32 `json:"minFreeDiskMb"`
	}
	if err := jsonapi.Read(r.Request, &body); err != nil {
		return err
	}
	want := template.Request{Name: cmp.Or(body.Name, body.Alias), Tags: body.Tags}
	want.CPUs, want.MemoryBytes = int(body.CPUCount), int64(body.MemoryMB)<<20
	// A disk takes only the space that is written, so it can be generous.
	if free := int64(body.MinFreeDiskMB) << 20; free > machine.DefaultDisk/2 {
		want.DiskBytes = free + machine.DefaultDisk/2
	} else if free < 0 {
		return fault.New(fault.Invalid, "minFreeDiskMb cannot be negative")
	}
	r.about(want.Name)
	b, err := a.Templates.Request(r.Context(), r.principal, want)
	if err != nil {
		return err
	}
	r.note("template", b.Template)
	r.note("build", b.ID)
	jsonapi.Write(w, http.StatusAccepted, struct {
		templateNames
		BuildID string   `json:"buildID"`
		Tags    []string `json:"tags"`
	}{namesOf(r, b.Template, b.Name), b.ID, b.Tags})
	return nil
}

func (a *api) askUpload(w http.ResponseWriter, r request) error {
	present, secret, err := a.Templates.AskUpload(r.principal, r.template(), r.PathValue("hash"))
	if err != nil {
		return err
	}
	// Only this caller gets the URL, so its own word on how it came is good enough.
	_, path, _ := strings.Cut(auth.OpenTemplateUpload, " ")
	query := url.Values{ticketParam: {secret}}
	if !a.Router.Alone() {
		query.Set(issuerParam, a.Router.Name())
	}
	to := url.URL{Scheme: "http", Host: r.Host, Path: path, RawQuery: query.Encode()}
	if r.TLS != nil || strings.HasPrefix(r.Header.Get("X-Forwarded-Proto"), "https") {
		to.Scheme = "https"
	}
	jsonapi.Write(w, http.StatusCreated, struct {
		Present bool   `json:"present"`
		URL     string `json:"url"`
	}{present, to.String()})
	return nil
}

func (a *api) byTicket(r *http.Request) (auth.Principal, error) {
	ticket, err := a.Templates.Redeem(r.URL.Query().Get(ticketParam))
	return ticket.Principal, err
}

func (a *api) takeUpload(w http.ResponseWriter, r request) error {
	ticket, err := a.Templates.Redeem(r.URL.Query().Get(ticketParam))
	if err != nil {
		return err
	}
	r.about(ticket.Template)
	r.note("bytes", fmt.Sprint(r.ContentLength))
	_ = http.NewResponseController(w).SetReadDeadline(ticket.Expires) // a sender that stalls holds room; it fails only if that has left
	err = a.Templates.Upload(r.Context(), ticket, r.Body, r.ContentLength)
	if err == nil {
		w.WriteHeader(http.StatusOK)
	}
	return err
}

// registry says how to sign in to the registry of fromImage.
type registry struct {
	Type           string `json:"type"`
	Username       string `json:"username"`
	Password       string `json:"password"`
	ServiceAccount string `json:"serviceAccountJson"`
}

func (r *registry) credentials() (oci.Credentials, error) {
	switch {
	case r == nil:
		return oci.Credentials{}, nil
	case r.Type == "registry" && r.Username != "":
		return oci.Credentials{Username: r.Username, Password: r.Password}, nil
	case r.Type == "gcp" && r.ServiceAccount != "":
		// Google's registries take a service account's key as this user's password.
		return oci.Credentials{Username: "_json_key", Password: r.ServiceAccount}, nil
	case r.Type == "aws":
		return oci.Credentials{}, fault.New(fault.Invalid, "roost does not sign in to AWS; use fromImage with the username AWS, "+
			"and as the password what this prints: aws ecr get-login-password")
	}
	return oci.Credentials{}, fault.New(fault.Invalid, "fromImageRegistry needs the type registry, with a username and a password, or gcp, with serviceAccountJson")
}

type buildStep struct {
	Type      string   `json:"type"`
	Args      []string `json:"args"`
	FilesHash string   `json:"filesHash"`
	Force     bool     `json:"force"`
}

func readSpec(r request) (template.Spec, error) {
	var body struct {
		FromImage    string      `json:"fromImage"`
		FromTemplate string      `json:"fromTemplate"`
		Registry     *registry   `json:"fromImageRegistry"`
		Steps        []buildStep `json:"steps"`
		StartCmd     string      `json:"startCmd"`
		ReadyCmd     string      `json:"readyCmd"`
		Force        bool        `json:"force"`
	}
	if err := jsonapi.Read(r.Request, &body); err != nil {
		return template.Spec{}, err
	}
	credentials, err := body.Registry.credentials()
	return template.Spec{
		FromImage: body.FromImage, FromTemplate: body.FromTemplate, Credentials: credentials, Start: body.StartCmd, Ready: body.ReadyCmd, Force: body.Force,
		Steps: jsonapi.Convert(body.Steps, func(s buildStep) template.Step {
			return template.Step{Type: strings.ToUpper(s.Type), Args: s.Args, Files: s.FilesHash, Force: s.Force}
		}),
	}, err
}

func (a *api) startBuild(w http.ResponseWriter, r request) error {
	id, build := r.template(), r.PathValue("build")
	r.note("build", build)
	spec, err := readSpec(r)
	if err == nil {
		err = a.Templates.Start(r.Context(), r.principal, id, build, spec)
	}
	if err == nil {
		w.WriteHeader(http.StatusAccepted)
	}
	return err
}

type buildEntry struct {
	Timestamp time.Time `json:"timestamp"`
	Level     string    `json:"level"`
	Message   string    `json:"message"`
	Step      string    `json:"step,omitempty"`
}

func toBuildEntry(e template.Entry) buildEntry { return buildEntry{e.Time, e.Level, e.Message, e.Step} }

// atLevel returns the entries of the query's level and above.
func atLevel(p *jsonapi.Params, log []template.Entry) []template.Entry {
	least := slices.Index(logLevels, p.Choice("level", logLevels...))
	return slices.DeleteFunc(slices.Clone(log), func(e template.Entry) bool { return slices.Index(logLevels, e.Level) < least })
}

// withinLimit returns as many entries as the query allows. Without a limit that is all,
// since older SDKs stop asking at the final status.
func withinLimit(p *jsonapi.Params, log []template.Entry) []template.Entry {
	if limit := int(p.Count("limit", math.MaxInt32)); limit > 0 && limit < len(log) {
		return log[:limit]
	}
	return log
}

type buildReason struct {
	Message    string       `json:"message"`
	Step       string       `json:"step,omitempty"`
	LogEntries []buildEntry `json:"logEntries"`
}

func (a *api) buildStatus(w http.ResponseWriter, r request) error {
	report, err := a.Templates.Report(r.Context(), r.principal, r.template(), r.PathValue("build"))
	if err != nil {
		return err
	}
	p := jsonapi.ParseParams(r.URL.RawQuery)
	log := atLevel(p, report.Log)
	if log = withinLimit(p, log[min(int(p.Count("logsOffset", math.MaxInt32)), len(log)):]); p.Err != nil {
		return p.Err
	}
	var reason *buildReason
	if report.Status == template.Failed {
		own := slices.DeleteFunc(slices.Clone(report.Log), func(e template.Entry) bool { return e.Step != report.FailedStep })
		reason = &buildReason{report.Reason, report.FailedStep, jsonapi.Convert(own[max(0, len(own)-reasonEntries):], toBuildEntry)}
	}
	jsonapi.Write(w, http.StatusOK, struct {
		TemplateID string          `json:"templateID"`
		BuildID    string          `json:"buildID"`
		Status     template.Status `json:"status"`
		Logs       []string        `json:"logs"`
		LogEntries []buildEntry    `json:"logEntries"`
		Reason     *buildReason    `json:"reason,omitempty"`
	}{
		r.PathValue("template"), r.PathValue("build"), report.Status,
		jsonapi.Convert(log, func(e template.Entry) string { return "[" + e.Time.Format(time.RFC3339) + "] " + e.Message + "\n" }),
		jsonapi.Convert(log, toBuildEntry), reason,
	})
	return nil
}

// buildLogs pages by time, in milliseconds, which the cursor's own is part of.
func (a *api) buildLogs(w http.ResponseWriter, r request) error {
	report, err := a.Templates.Report(r.Context(), r.principal, r.template(), r.PathValue("build"))
	if err != nil {
		return err
	}
	p := jsonapi.ParseParams(r.URL.RawQuery)
	cursor, backward := p.Count("cursor", math.MaxInt64), p.Choice("direction", "forward", "backward") == "backward"
	log := slices.DeleteFunc(atLevel(p, report.Log), func(e template.Entry) bool {
		return cursor != 0 && e.Time.UnixMilli() != cursor && e.Time.UnixMilli() > cursor == backward
	})
	if backward {
		slices.Reverse(log)
	}
	if log = withinLimit(p, log); p.Err != nil {
		return p.Err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		Logs []buildEntry `json:"logs"`
	}{jsonapi.Convert(log, toBuildEntry)})
	return nil
}
