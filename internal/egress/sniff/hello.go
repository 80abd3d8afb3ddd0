package sniff

// Hello is what matters of a TLS ClientHello.
type Hello struct {
	ServerName string // as sent; empty if there is none
	// ECH is set if an encrypted hello, which may name another server, seems to
	// be inside. Browsers send a decoy that looks the same.
	ECH bool
}

const (
	recordHeader    = 5
	recordHandshake = 22
	messageHeader   = 4
	extServerName   = 0
	extECH          = 0xfe0d
)

// Hello waits for a whole ClientHello, in however many records it comes.
func (r *Reader) Hello() (Hello, error) {
	var message []byte
	for at := 0; ; {
		if err := r.Need(at + recordHeader); err != nil {
			return Hello{}, err
		}
		size := number(r.ahead[at+3 : at+recordHeader])
		end := at + recordHeader + size
		if r.ahead[at] != recordHandshake || size == 0 || end > MaxBytes {
			return Hello{}, ErrMalformed
		}
		if err := r.Need(end); err != nil {
			return Hello{}, err
		}
		message, at = append(message, r.ahead[end-size:end]...), end
		if len(message) < messageHeader {
			continue
		}
		// Nothing may follow the hello in its record: a server would read on.
		switch whole := messageHeader + number(message[1:messageHeader]); {
		case message[0] != 1 || whole > MaxBytes || len(message) > whole:
			return Hello{}, ErrMalformed
		case len(message) == whole:
			return parseHello(message[messageHeader:])
		}
	}
}

func number(bigEndian []byte) (n int) {
	for _, b := range bigEndian {
		n = n<<8 | int(b)
	}
	return n
}

// fields reads TLS's notation. Once it has run short it is empty and bad.
type fields struct {
	rest []byte
	bad  bool
}

func (f *fields) take(n int) []byte {
	if n > len(f.rest) {
		*f = fields{bad: true}
		return nil
	}
	taken := f.rest[:n]
	f.rest = f.rest[n:]
	return taken
}

// vector reads bytes that follow their length, itself width bytes long.
func (f *fields) vector(width int) fields {
	rest := f.take(number(f.take(width)))
	return fields{rest, f.bad}
}

func (f *fields) done() bool { return !f.bad && len(f.rest) == 0 }

func parseHello(body []byte) (Hello, error) {
	var hello Hello
	f := fields{rest: body}
	f.take(2 + 32) // version, random
	f.vector(1)    // session
	f.vector(2)    // cipher suites
	f.vector(1)    // compression methods
	if f.done() {
		return hello, nil
	}
	extensions := f.vector(2)
	for len(extensions.rest) > 0 {
		kind := number(extensions.take(2))
		data := extensions.vector(2)
		switch kind {
		case extECH:
			hello.ECH = true
		case extServerName:
			// Of two names, a server might pick the one that was not judged.
			names := data.vector(2)
			nameType := number(names.take(1))
			name := names.vector(2).rest
			if hello.ServerName != "" || nameType != 0 || len(name) == 0 || !names.done() || !data.done() {
				return Hello{}, ErrMalformed
			}
			hello.ServerName = string(name)
		}
	}
	if !f.done() || extensions.bad {
		return Hello{}, ErrMalformed
	}
	return hello, nil
}
