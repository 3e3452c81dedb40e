package machine

import (
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/wire"
)

func TestAnAgentWithoutAnInterpreterGetsAWayForward(t *testing.T) {
	err := explainInterpreter(&wire.Error{Code: "ENOSYS", Message: "unknown op"}, "web")
	if fault.KindOf(err) != fault.Conflict || !strings.HasSuffix(err.Error(), "run: roost restart web") {
		t.Errorf("got %v", err)
	}
}
