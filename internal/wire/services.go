package wire

import "time"

// The calls about services. Each reads a ServiceCall, except OpServices and
// OpHTTPService, which read nothing.
const (
	OpServices      Op = "services"
	OpService       Op = "service"
	OpDeleteService Op = "delete-service"
	OpSignalService Op = "signal-service"
	OpHTTPService   Op = "http-service"

	// These answer with an empty Reply, and then with Items up to an End. Each
	// item is a list of ServiceEvent.
	OpPutService     Op = "put-service"
	OpStartService   Op = "start-service"
	OpStopService    Op = "stop-service"
	OpRestartService Op = "restart-service"
	OpServiceLogs    Op = "service-logs"
)

// CodeNoService is the code of an Error about a service that does not exist.
const CodeNoService = "NO_SERVICE"

// ServiceLog returns the path in a guest of a service's log.
func ServiceLog(name string) string { return "/.sprite/logs/services/" + name + ".log" }

// ServiceCall names a service, with what the op needs beside.
type ServiceCall struct {
	Name       string            `json:"name"`
	Definition ServiceDefinition `json:"definition,omitzero"`
	// Follow is how long output is followed: after the start, or after the log.
	Follow time.Duration `json:"follow,omitzero"`
	// Grace is a stop's time between SIGTERM and SIGKILL.
	Grace time.Duration `json:"grace,omitzero"`
	// Lines is how many of the log's last lines are wanted. Nil is all.
	Lines  *int   `json:"lines,omitempty"`
	Signal string `json:"signal,omitzero"`
}

// ServiceDefinition says what a service runs. It is also the form of a
// definition on a guest's disk.
type ServiceDefinition struct {
	Cmd  string   `json:"cmd"`
	Args []string `json:"args,omitempty"`
	// Env is laid over the machine's environment.
	Env map[string]string `json:"env,omitempty"`
	// Dir is as in a Command.
	Dir string `json:"dir,omitzero"`
	// Needs names the services that start before this one.
	Needs    []string `json:"needs,omitempty"`
	HTTPPort int      `json:"http_port,omitzero"`
}

// ServiceStatus is where a service is in its life.
type ServiceStatus string

// A failed service is started again, unless its definition is damaged.
const (
	ServiceStopped  ServiceStatus = "stopped"
	ServiceStarting ServiceStatus = "starting"
	ServiceRunning  ServiceStatus = "running"
	ServiceStopping ServiceStatus = "stopping"
	ServiceFailed   ServiceStatus = "failed"
)

// ServiceState is how a service has fared since it was last started on request
// or at boot.
type ServiceState struct {
	Status  ServiceStatus `json:"status"`
	PID     int           `json:"pid,omitzero"`
	Started time.Time     `json:"started,omitzero"`
	// Error says why a failed service is not running.
	Error       string    `json:"error,omitzero"`
	Restarts    int       `json:"restarts,omitzero"`
	NextRestart time.Time `json:"next_restart,omitzero"`
}

// Service is a definition and its state.
type Service struct {
	Name       string            `json:"name"`
	Definition ServiceDefinition `json:"definition"`
	State      ServiceState      `json:"state"`
}

// HTTPService is the service that a machine's URL leads to. It is zero if there
// is none.
type HTTPService struct {
	Name string `json:"name,omitzero"`
	Port int    `json:"port,omitzero"`
}

// ServiceEventType says what happened to a service.
type ServiceEventType string

// The types of ServiceEvent.
const (
	ServiceEventStarted  ServiceEventType = "started"
	ServiceEventStdout   ServiceEventType = "stdout"
	ServiceEventStderr   ServiceEventType = "stderr"
	ServiceEventError    ServiceEventType = "error" // the program could not be started
	ServiceEventExit     ServiceEventType = "exit"  // it ended, and nobody had asked
	ServiceEventStopping ServiceEventType = "stopping"
	ServiceEventStopped  ServiceEventType = "stopped"
)

// Known reports whether t is one of the types above.
func (t ServiceEventType) Known() bool {
	switch t {
	case ServiceEventStarted, ServiceEventStdout, ServiceEventStderr, ServiceEventError,
		ServiceEventExit, ServiceEventStopping, ServiceEventStopped:
		return true
	}
	return false
}

// ServiceEvent is a line of a service's output, or a change in its state.
type ServiceEvent struct {
	Type ServiceEventType `json:"type"`
	Time time.Time        `json:"time"`
	// Data is a line with its newline, or an error's text.
	Data string `json:"data,omitzero"`
	// ExitCode is 128+n after signal n.
	ExitCode int `json:"exit_code,omitzero"`
}
