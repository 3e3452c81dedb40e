// Package location parses the URL of an object store. It is apart from package objects
// so that the command line can check a setting without carrying an S3 client.
package location

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

var (
	bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,61}[A-Za-z0-9]$`)
	prefixPart = regexp.MustCompile(`^[A-Za-z0-9_=+-][A-Za-z0-9._=+-]*$`)
	regionName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
)

// Location is a prefix in a bucket, and the way to it.
type Location struct {
	// Scheme is "s3" for Amazon's, which has no Host, or else "http" or "https".
	Scheme, Host string
	// Prefix is empty, or ends with a slash.
	Bucket, Prefix string
	Region         string
	Key, Secret    string
	// Role asks for the credentials of the cloud instance's role.
	Role bool
}

// invalid quotes nothing of the URL, since a secret may have been typed anywhere in it.
func invalid(problem string) (Location, error) {
	return Location{}, fault.New(fault.Invalid,
		"the object store's URL %s; write it like s3://BUCKET/PREFIX?region=REGION or https://KEY:SECRET@HOST/BUCKET/PREFIX", problem)
}

// Parse reads s3://[KEY:SECRET@]BUCKET[/PREFIX] or http(s)://[KEY:SECRET@]HOST/BUCKET[/PREFIX].
// Either takes the parameters region=REGION and credentials=role.
func Parse(text string) (Location, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	l := Location{Scheme: strings.ToLower(scheme)}
	if l.Scheme != "s3" && l.Scheme != "http" && l.Scheme != "https" {
		return invalid("must start with s3://, https:// or http://")
	}
	// Secrets often hold a slash, which url.Parse would take for the end of the host.
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		key, secret, _ := strings.Cut(rest[:at], ":")
		l.Key, _ = url.PathUnescape(key) // a failure leaves it empty
		l.Secret, _ = url.PathUnescape(secret)
		if rest = rest[at+1:]; l.Key == "" || l.Secret == "" {
			return invalid("needs both a key and a secret before the @, with any % in them written as %25")
		}
	}
	u, err := url.Parse(l.Scheme + "://" + rest)
	if err != nil || u.Hostname() == "" || u.Fragment != "" {
		return invalid("is malformed")
	}
	path := strings.Trim(u.Path, "/")
	if l.Scheme == "s3" {
		l.Bucket, l.Prefix = u.Host, path
	} else {
		if _, err := strconv.ParseUint(u.Port(), 10, 16); err != nil && u.Port() != "" {
			return invalid("has a port above 65535")
		}
		l.Host = u.Host
		l.Bucket, l.Prefix, _ = strings.Cut(path, "/")
	}
	if !bucketName.MatchString(l.Bucket) {
		return invalid("needs a bucket's name, of 3 to 63 letters, digits, dots and hyphens")
	}
	if l.Prefix != "" {
		for part := range strings.SplitSeq(l.Prefix, "/") {
			if !prefixPart.MatchString(part) {
				return invalid("has a prefix that is not made of letters, digits and ._=+- between single slashes")
			}
		}
		l.Prefix += "/"
	}
	return l.with(u.RawQuery)
}

func (l Location) with(query string) (Location, error) {
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return invalid("has malformed parameters")
	}
	for name, values := range parameters {
		switch {
		case len(values) > 1:
			return invalid("repeats a parameter")
		case name == "region" && regionName.MatchString(values[0]):
			l.Region = values[0]
		case name == "credentials" && values[0] == "role":
			l.Role = true
		default:
			return invalid("takes only the parameters region=REGION and credentials=role")
		}
	}
	if l.Role && l.Key != "" {
		return invalid("has both a key and credentials=role")
	}
	return l, nil
}

// String is the URL without credentials and parameters.
func (l Location) String() string {
	return l.Scheme + "://" + strings.Trim(l.Host+"/"+l.Bucket+"/"+l.Prefix, "/")
}
