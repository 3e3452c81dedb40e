package views

import "slices"

// A filesystem reads its directories a block at a time, and each read of a lent
// disk is a round trip to the host. So a small one brings its neighbours.
const (
	windowSize = 32 << 10
	maxWindows = 32
)

// readahead reads a disk that never changes.
type readahead struct {
	read    func(p []byte, offset int64) error
	size    int64
	windows []window // the latest used is last
}

type window struct {
	start int64
	data  []byte
}

func (r *readahead) readAt(p []byte, offset int64) error {
	start := offset / windowSize * windowSize
	end := min(start+windowSize, r.size)
	if offset+int64(len(p)) > end {
		return r.read(p, offset)
	}
	w := window{start: start}
	if i := slices.IndexFunc(r.windows, func(w window) bool { return w.start == start }); i >= 0 {
		w = r.windows[i]
		r.windows = slices.Delete(r.windows, i, i+1)
	} else {
		w.data = make([]byte, end-start)
		if err := r.read(w.data, start); err != nil {
			return err
		}
	}
	if r.windows = append(r.windows, w); len(r.windows) > maxWindows {
		r.windows = slices.Delete(r.windows, 0, 1)
	}
	copy(p, w.data[offset-start:])
	return nil
}
