package catalog

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
)

func TestAPullThatNeverEnds(t *testing.T) {
	drip := func(ctx context.Context) (machine.Image, error) {
		<-ctx.Done()
		return machine.Image{}, ctx.Err()
	}
	if _, err := within(t.Context(), time.Millisecond, drip); fault.KindOf(err) != fault.Unavailable || !strings.Contains(err.Error(), "more than 1ms") {
		t.Errorf("past its deadline: got %v", err)
	}
	left, leave := context.WithCancel(t.Context())
	leave()
	if _, err := within(left, time.Hour, drip); !errors.Is(err, context.Canceled) {
		t.Errorf("after its client left: got %v", err)
	}
}
