package store

import (
	"errors"
	"net"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sys/unix"
)

// connectionConfig reads a PostgreSQL URL, for connections that give up on a silent database.
func connectionConfig(address string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil { // whose text may hold the password
		return nil, errors.New("the database's address is not valid; write it like postgres://USER:PASSWORD@HOST/DATABASE")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = silence
	}
	config.DialFunc = impatientDialer.DialContext
	return config, nil
}

// impatientDialer's connections fail when their packets vanish, as most writes have no deadline.
var impatientDialer = net.Dialer{
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: silence / 3, Interval: silence / 3, Count: 2},
	Control: func(network, _ string, c syscall.RawConn) (err error) {
		if network == "unix" {
			return nil
		}
		controlErr := c.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silence.Milliseconds()))
		})
		return errors.Join(controlErr, err)
	},
}

// Hosts returns the names or addresses in a PostgreSQL URL, which may have several.
func Hosts(address string) []string {
	config, err := pgconn.ParseConfig(address)
	if err != nil {
		return nil
	}
	hosts := []string{config.Host}
	for _, other := range config.Fallbacks {
		hosts = append(hosts, other.Host)
	}
	return hosts
}
