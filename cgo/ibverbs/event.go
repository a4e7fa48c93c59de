//go:build verbs && linux

package ibverbs

/*
#include <errno.h>
#include <infiniband/verbs.h>

// next_event acknowledges at once, so that no later destroy waits for that.
static int next_event(struct ibv_context *context, int *type, uint32_t *subject) {
	struct ibv_async_event event;
	if (ibv_get_async_event(context, &event))
		return errno ? errno : EIO;
	switch (*type = event.event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		*subject = event.element.qp->qp_num;
		break;
	case IBV_EVENT_CQ_ERR:
		*subject = event.element.cq->channel->fd;
		break;
	case IBV_EVENT_PORT_ERR:
		*subject = event.element.port_num;
	}
	ibv_ack_async_event(&event);
	return 0;
}
*/
import "C"

// An EventType is an enum ibv_event_type.
type EventType int

// The asynchronous events that have a subject: a queue pair's number, a completion queue's Descriptor, or a port's number.
const (
	QPFatal        EventType = C.IBV_EVENT_QP_FATAL
	QPRequestError EventType = C.IBV_EVENT_QP_REQ_ERR
	QPAccessError  EventType = C.IBV_EVENT_QP_ACCESS_ERR
	LastWQEReached EventType = C.IBV_EVENT_QP_LAST_WQE_REACHED
	CQError        EventType = C.IBV_EVENT_CQ_ERR
	PortError      EventType = C.IBV_EVENT_PORT_ERR
)

// Other asynchronous events.
const (
	DeviceFatal EventType = C.IBV_EVENT_DEVICE_FATAL
	SRQError    EventType = C.IBV_EVENT_SRQ_ERR
	PortActive  EventType = C.IBV_EVENT_PORT_ACTIVE
	LIDChange   EventType = C.IBV_EVENT_LID_CHANGE
	GIDChange   EventType = C.IBV_EVENT_GID_CHANGE
	PKeyChange  EventType = C.IBV_EVENT_PKEY_CHANGE
)

func (t EventType) String() string {
	return C.GoString(C.ibv_event_type_str(C.enum_ibv_event_type(t)))
}

// Descriptor is readable while there is an event.
func (c *Context) Descriptor() int { return int(c.raw.async_fd) }

// NextEvent takes an asynchronous event. If there is none, its error wraps EAGAIN.
func (c *Context) NextEvent() (t EventType, subject uint32, err error) {
	var rawType C.int
	var rawSubject C.uint32_t
	err = check("ibv_get_async_event", C.next_event(c.raw, &rawType, &rawSubject))
	return EventType(rawType), uint32(rawSubject), err
}
