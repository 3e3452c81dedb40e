package archive

import (
	"context"
	"time"
)

// SetHoldLife is for an archive that takes no holds, and only collects.
func (a *Archive) SetHoldLife(life time.Duration) { a.holdLife = life }

// Objects names the maps under a ref, and its chunks of data.
func (a *Archive) Objects(ctx context.Context, ref Ref) (maps, data []string, _ error) {
	s, err := a.survey(ctx, []Ref{ref}, nil)
	if err != nil {
		return nil, nil, err
	}
	for id := range s.maps {
		if id.ref() != ref {
			maps = append(maps, id.object())
		}
	}
	for id := range s.data {
		data = append(data, id.object())
	}
	return maps, data, nil
}

// ManyChunks is how far a region may be spread.
const ManyChunks = manyChunks
