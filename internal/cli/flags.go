package cli

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// maxSize is far above any real disk, and far below where a float overflows.
const maxSize = 1 << 60

// sizeFlag is a number of bytes. All of its suffixes count in powers of 1024.
type sizeFlag int64

func (s *sizeFlag) Set(text string) error {
	bytes, err := units.RAMInBytes(text)
	if err != nil || bytes <= 0 || bytes > maxSize {
		return errors.New("a size looks like 512M, 2G or 1.5GiB")
	}
	*s = sizeFlag(bytes)
	return nil
}

func (s *sizeFlag) String() string { return strconv.FormatInt(int64(*s), 10) }
func (s *sizeFlag) Type() string   { return "size" }

// countFlag is at least 1 once it is set.
type countFlag int

func (c *countFlag) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return errors.New("it must be a whole number, 1 or more")
	}
	*c = countFlag(n)
	return nil
}

func (c *countFlag) String() string { return strconv.Itoa(int(*c)) }
func (c *countFlag) Type() string   { return "number" }

// limitFlag may be 0, and is nil until it is set.
type limitFlag struct{ limit **int }

func (l limitFlag) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return errors.New("it must be a whole number, 0 or more")
	}
	*l.limit = &n
	return nil
}

func (l limitFlag) String() string { return "" }
func (l limitFlag) Type() string   { return "number" }

// durationFlag is above 0 once it is set. A bare number counts seconds.
type durationFlag time.Duration

func (d *durationFlag) Set(text string) error {
	v, err := time.ParseDuration(text)
	if _, notBare := strconv.ParseFloat(text, 64); notBare == nil {
		v, err = time.ParseDuration(text + "s")
	}
	if err != nil || v <= 0 {
		return errors.New("a duration looks like 30s, 5m or 1h30m")
	}
	*d = durationFlag(v)
	return nil
}

func (d *durationFlag) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (d *durationFlag) Type() string { return "duration" }

// envFlag collects KEY=VALUE pairs. A bare KEY takes its value from roost's own
// environment, which keeps a secret off the command line.
type envFlag []string

func (e *envFlag) Set(text string) error {
	key, value, ok := strings.Cut(text, "=")
	if key == "" {
		return errors.New("it must be KEY=VALUE, or KEY to pass on your own value")
	}
	if !ok {
		if value, ok = os.LookupEnv(key); !ok {
			return errors.New("that variable is not set here; give it as KEY=VALUE")
		}
	}
	*e = append(*e, key+"="+value)
	return nil
}

func (e *envFlag) String() string { return "" }
func (e *envFlag) Type() string   { return "KEY=VALUE" }

func (e *envFlag) asMap() map[string]string {
	env := map[string]string{}
	for _, pair := range *e {
		key, value, _ := strings.Cut(pair, "=")
		env[key] = value
	}
	return env
}
