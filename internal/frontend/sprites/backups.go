package sprites

import (
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
)

type backupStatus struct {
	Taken       time.Time `json:"taken_at,omitzero"`
	Changed     bool      `json:"changed"`
	Recoverable bool      `json:"recoverable"`
	Offloaded   bool      `json:"offloaded"`
	Failure     string    `json:"failure,omitempty"`
}

func (a *api) backupRoutes() []route {
	return []route{
		{http.MethodPost, one + "/backup", auth.Checkpoint, a.answerMachine(a.Machines.BackUp)},
		{http.MethodPost, one + "/offload", auth.Lifecycle, a.answerMachine(a.Machines.Offload)},
	}
}
