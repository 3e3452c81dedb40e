package template

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/docker/go-units"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/catalog/build"
	"github.com/roostvm/roost/internal/fault"
)

// The bounds of one organization's uploads.
const (
	maxUploadBytes  = build.MaxContextBytes
	maxUploadsBytes = 2 * maxUploadBytes
	// maxUploads bounds the files and, by itself, the tickets.
	maxUploads = 2000
	ticketLife = time.Hour
	uploadLife = 24 * time.Hour
	// uploadRest is how long a file is safe from being put out by another.
	uploadRest = 10 * time.Minute
	// uploadStep is how much is written between two looks at the free space.
	uploadStep = 16 << 20
)

// workspace is a directory of the host that the next server clears.
type workspace interface {
	Dir() string
	Room() int64
	Close() error
}

// uploads holds the archives of COPY steps. The SDKs send again what is missing, so
// none outlasts the server.
type uploads struct {
	open func() (workspace, error)

	mu      sync.Mutex
	work    workspace // nil until the first upload
	files   map[uploadKey]*upload
	tickets map[string]Ticket
	// arriving counts the bytes that each organization is sending.
	arriving map[string]int64
}

type uploadKey struct{ org, hash string }

type upload struct {
	path  string
	bytes int64
	// templates has the ids of those that have asked for it, the last of them at used.
	templates map[string]bool
	used      time.Time
}

// Ticket lets its holder store one archive, on behalf of the token that asked.
type Ticket struct {
	Principal auth.Principal
	Template  string
	Expires   time.Time

	hash, secret string
}

func newUploads(open func() (workspace, error)) *uploads {
	return &uploads{open: open, files: map[uploadKey]*upload{}, tickets: map[string]Ticket{}, arriving: map[string]int64{}}
}

// issue says whether the archive is there, and returns the secret of a ticket for it.
func (u *uploads) issue(p auth.Principal, template, hash string, now time.Time) (present bool, secret string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	file := u.files[uploadKey{p.Org, hash}]
	if file != nil {
		file.templates[template], file.used = true, now
	}
	held, oldest := 0, ""
	for secret, t := range u.tickets {
		if t.Principal.Org == p.Org {
			if held++; oldest == "" || t.Expires.Before(u.tickets[oldest].Expires) {
				oldest = secret
			}
		}
	}
	if held >= maxUploads {
		delete(u.tickets, oldest)
	}
	secret = rand.Text()
	u.tickets[secret] = Ticket{Principal: p, Template: template, hash: hash, secret: secret, Expires: now.Add(ticketLife)}
	return file != nil, secret
}

func (u *uploads) redeem(secret string, now time.Time) (Ticket, error) {
	u.mu.Lock()
	t, ok := u.tickets[secret]
	u.mu.Unlock()
	if !ok || now.After(t.Expires) {
		return Ticket{}, fault.New(fault.Unauthorized, "this upload URL is not valid, has been used, or has expired; start the build again")
	}
	return t, t.Principal.Authorize(auth.Images, auth.Target{})
}

// store keeps an archive of so many bytes, whole or not at all.
func (u *uploads) store(t Ticket, body io.Reader, size int64, now time.Time) (err error) {
	key := uploadKey{t.Principal.Org, t.hash}
	work, err := u.admit(key, size, now)
	if err != nil {
		return err
	}
	var name string
	defer func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.arriving[key.org] -= size; u.arriving[key.org] == 0 {
			delete(u.arriving, key.org)
		}
		if err == nil {
			err = context.Cause(t.Principal.Valid())
		}
		if err != nil {
			_ = os.Remove(name) // there may be none, and the next server clears the rest
			return
		}
		templates := map[string]bool{t.Template: true}
		if old := u.files[key]; old != nil {
			maps.Copy(templates, old.templates)
			err = os.Remove(old.path)
		}
		u.files[key] = &upload{path: name, bytes: size, templates: templates, used: time.Now()}
		delete(u.tickets, t.secret)
	}()
	file, err := os.CreateTemp(work.Dir(), "")
	if err != nil {
		return err
	}
	name = file.Name()
	return errors.Join(fill(file, body, size, work.Room), file.Close())
}

func fill(file io.Writer, body io.Reader, size int64, room func() int64) error {
	for left := size; left > 0; left -= uploadStep {
		if room() < left {
			return fault.New(fault.NoSpace, "the server has no room for the files; free space on its host, or copy fewer")
		}
		_, err := io.CopyN(file, body, min(left, uploadStep))
		if _, ours := errors.AsType[*fs.PathError](err); ours {
			return err
		} else if err != nil {
			return fault.New(fault.Invalid, "the upload broke off, and nothing was kept; start the build again")
		}
	}
	return nil
}

// admit makes room among the organization's uploads, at the cost of those that have
// been unused the longest.
func (u *uploads) admit(key uploadKey, size int64, now time.Time) (_ workspace, err error) {
	if size <= 0 {
		return nil, fault.New(fault.Invalid, "an upload needs a tar archive, and its Content-Length")
	} else if size > maxUploadBytes {
		return nil, fault.New(fault.TooLarge, "the files of one COPY may have %s; download large ones in a RUN step", units.BytesSize(maxUploadBytes))
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	total, held := size+u.arriving[key.org], []*upload{}
	for k, file := range u.files {
		if k.org == key.org && k != key {
			total, held = total+file.bytes, append(held, file)
		}
	}
	slices.SortFunc(held, func(a, b *upload) int { return a.used.Compare(b.used) })
	doomed := 0
	for ; total > maxUploadsBytes || len(held)-doomed >= maxUploads; doomed++ {
		if doomed == len(held) || now.Sub(held[doomed].used) < uploadRest {
			return nil, fault.New(fault.OverLimit, "the organization's builds have uploaded %s or %d archives within minutes, which is the limit; try again later",
				units.BytesSize(maxUploadsBytes), maxUploads)
		}
		total -= held[doomed].bytes
	}
	if err := u.dropLocked(func(_ uploadKey, file *upload) bool { return slices.Contains(held[:doomed], file) }); err != nil {
		return nil, err
	}
	if u.work == nil {
		work, err := u.open()
		if err != nil {
			return nil, err
		}
		u.work = work
	}
	u.arriving[key.org] += size
	return u.work, nil
}

// read opens an archive, which then stays readable whatever becomes of its name.
func (u *uploads) read(org, hash string) (*os.File, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	file := u.files[uploadKey{org, hash}]
	if file == nil {
		return nil, fault.New(fault.Invalid, "its files were not uploaded, or are no longer kept; start the build again")
	}
	file.used = time.Now()
	return os.Open(file.path)
}

func (u *uploads) dropLocked(unwanted func(uploadKey, *upload) bool) (err error) {
	maps.DeleteFunc(u.files, func(key uploadKey, file *upload) bool {
		if !unwanted(key, file) {
			return false
		}
		err = errors.Join(err, os.Remove(file.path))
		return true
	})
	return err
}

func (u *uploads) expire(now time.Time) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.tickets, func(_ string, t Ticket) bool { return now.After(t.Expires) })
	short := u.work != nil && u.work.Room() <= 0
	return u.dropLocked(func(_ uploadKey, file *upload) bool {
		return now.Sub(file.used) > uploadLife || short && now.Sub(file.used) > uploadRest
	})
}

func (u *uploads) forget(org string) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.dropLocked(func(key uploadKey, _ *upload) bool { return key.org == org })
}

// forgetTemplate deletes the archives that no other template has asked for.
func (u *uploads) forgetTemplate(org, template string) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.dropLocked(func(key uploadKey, file *upload) bool {
		if key.org == org {
			delete(file.templates, template)
		}
		return len(file.templates) == 0
	})
}

func (u *uploads) close() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.work == nil {
		return nil
	}
	return u.work.Close()
}

// AskUpload says whether the organization has a COPY's files, and returns the secret
// with which to send them. The template must have a build under way.
func (s *Service) AskUpload(p auth.Principal, template, hash string) (present bool, secret string, _ error) {
	if !validHash.MatchString(hash) {
		return false, "", fault.New(fault.Invalid, "%.80q is not a hash of files: use up to 128 letters and digits", hash)
	}
	if len(s.jobsOf(p.Org, template)) == 0 {
		return false, "", errNoBuildUnderWay
	}
	present, secret = s.uploads.issue(p, template, hash, time.Now())
	return present, secret, nil
}

var errNoBuildUnderWay = fault.New(fault.NotFound, "the template has no build under way, as after a restart of the server; start the build again")

// Redeem returns the ticket that a secret stands for, while its token may still build.
func (s *Service) Redeem(secret string) (Ticket, error) { return s.uploads.redeem(secret, time.Now()) }

// Upload stores the archive of a ticket, which has size bytes.
func (s *Service) Upload(ctx context.Context, t Ticket, body io.Reader, size int64) error {
	if err := s.cfg.Machines.AdmitImage(ctx, t.Principal.Org); err != nil {
		return err
	}
	return s.uploads.store(t, body, size, time.Now())
}
