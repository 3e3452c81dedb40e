package agent

import (
	"net"
	"strconv"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

const dialTimeout = 8 * time.Second

func (s *Server) dialPart() part {
	return part{handlers: map[wire.Op]handler{wire.OpDial: withArgs((*call).dial)}}
}

func (c *call) dial(to wire.Dial) error {
	conn, err := dialTCP(to)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := c.done(nil); err != nil {
		return err
	}
	wire.Splice(wire.NewPipe(c.conn), conn.(*net.TCPConn))
	return nil
}

func dialTCP(to wire.Dial) (net.Conn, error) {
	dial := func(host string) (net.Conn, error) {
		return net.DialTimeout("tcp", net.JoinHostPort(host, strconv.Itoa(to.Port)), dialTimeout)
	}
	if to.Host != "" && to.Host != "localhost" {
		return dial(to.Host)
	}
	conn, err := dial("127.0.0.1")
	if err != nil {
		if conn, err := dial("::1"); err == nil {
			return conn, nil
		}
	}
	return conn, err
}
