//go:build !amd64

package vm

func callIn(int, uint64, uint64) (int64, error) { return 0, errNoTrace }
