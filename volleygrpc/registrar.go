package volleygrpc

import (
	"fmt"
	"net"
	"reflect"
	"sync"

	"google.golang.org/grpc"

	"github.com/volley/volley/service"
)

// NewRegistrar is for a generated RegisterXServer.
//
// RegisterService panics if the implementation lacks a method, or if the service or one of its methods is registered already.
func NewRegistrar(s *service.Server, opts ...Option) grpc.ServiceRegistrar {
	return &registrar{options: newOptions(opts), server: s, codec: defaultCodec(), services: map[string]bool{}}
}

type registrar struct {
	options
	server *service.Server
	codec  codec

	mu       sync.Mutex
	services map[string]bool
}

// A streamListener is what service.Server.Streams returns.
type streamListener interface {
	net.Listener
	// DelayShutdown has Shutdown wait until the listener's later streams have been closed.
	DelayShutdown()
}

// RegisterService also offers each unary method as a stream, since a client may open one to any method.
func (r *registrar) RegisterService(desc *grpc.ServiceDesc, impl any) {
	if impl != nil {
		if want := reflect.TypeOf(desc.HandlerType).Elem(); !reflect.TypeOf(impl).Implements(want) {
			panic(fmt.Sprintf("volleygrpc: RegisterService: %T does not implement %v", impl, want))
		}
	}
	r.claim(desc.ServiceName)
	prefix := "/" + desc.ServiceName + "/"
	for _, d := range desc.Methods {
		m := &unaryMethod{registrar: r, name: prefix + d.MethodName, impl: impl, handler: d.Handler}
		r.server.Handle(m.name, m.answer)
		r.listen(&streamMethod{registrar: r, name: m.name, impl: impl, desc: grpc.StreamDesc{Handler: m.answerStream}})
	}
	for _, d := range desc.Streams {
		r.listen(&streamMethod{registrar: r, name: prefix + d.StreamName, impl: impl, desc: d})
	}
}

func (r *registrar) claim(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.services[name] {
		panic(fmt.Sprintf("volleygrpc: RegisterService: %q is registered already", name))
	}
	r.services[name] = true
}

// listen starts a goroutine, which ends when the server closes.
func (r *registrar) listen(m *streamMethod) {
	listener := r.server.Streams(m.name).(streamListener)
	listener.DelayShutdown()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go m.serve(conn)
		}
	}()
}

// codecFor falls back on the default for a subtype that is not registered, as grpc-go does.
func (r *registrar) codecFor(subtype string) codec {
	if subtype == "" {
		return r.codec
	}
	if c := registeredCodec(subtype); c != nil {
		return c
	}
	return r.codec
}
