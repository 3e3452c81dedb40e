package sprites

import (
	"time"

	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/timing"
)

// timingReport says where an operation's time went.
type timingReport struct {
	TotalMS float64      `json:"total_ms"`
	Steps   []timingStep `json:"steps"`
}

type timingStep struct {
	Name    string  `json:"name"`
	StartMS float64 `json:"start_ms"`
	TookMS  float64 `json:"took_ms"`
}

type timedSprite struct {
	sprite
	Timing *timingReport `json:"timing,omitempty"`
}

// timed runs an operation, and reports on it if the request asks for that.
func timed[T any](r request, operation func(request) (T, error)) (result T, _ *timingReport, err error) {
	p := jsonapi.Params{Values: r.URL.Query()}
	if asked := p.Flag("timing", false); p.Err != nil {
		return result, nil, p.Err
	} else if !asked {
		result, err = operation(r)
		return result, nil, err
	}
	ctx, record := timing.NewRecord(r.Context())
	r.Request = r.WithContext(ctx)
	result, err = operation(r)
	steps, total := record.End()
	return result, &timingReport{
		TotalMS: milliseconds(total),
		Steps: jsonapi.Convert(steps, func(s timing.Step) timingStep {
			return timingStep{s.Name, milliseconds(s.Start), milliseconds(s.Took)}
		}),
	}, err
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
