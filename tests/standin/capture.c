/* Graph capture, as far as it forbids other calls. Captured work is dropped, and graphs are empty.
 */
#include "internal.h"

#include <stdlib.h>

static int captures;

static bool forbids_unsafe_call(const model_stream *stream) {
    if (stream->capture_mode == cudaStreamCaptureModeRelaxed)
        return false;
    if (stream->capturer == &model_self)
        return true;
    return stream->capture_mode == cudaStreamCaptureModeGlobal &&
           model_self.capture_mode == cudaStreamCaptureModeGlobal;
}

static bool forbids_legacy_use(const model_stream *stream) {
    return !(stream->flags & cudaStreamNonBlocking);
}

static bool invalidate(const model_device *device, bool (*forbids)(const model_stream *)) {
    bool any = false;
    for (model_stream *stream = device->streams; stream && captures > 0; stream = stream->next) {
        if (stream->capture != cudaStreamCaptureStatusNone && forbids(stream)) {
            stream->capture = cudaStreamCaptureStatusInvalidated;
            any = true;
        }
    }
    return any;
}

cudaError_t model_check_unsafe_call(void) {
    if (model_self.capture_mode == cudaStreamCaptureModeRelaxed)
        return cudaSuccess;
    bool any = false;
    for (int i = 0; i < model.config.device_count; i++)
        any |= invalidate(&model.devices[i], forbids_unsafe_call);
    return any ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

cudaError_t model_check_legacy_use(model_device *device) {
    return invalidate(device, forbids_legacy_use) ? cudaErrorStreamCaptureImplicit : cudaSuccess;
}

cudaError_t model_capture_status(cudaStream_t handle, enum cudaStreamCaptureStatus *status) {
    model_stream *stream = NULL;
    const cudaError_t error = model_find_stream(handle, &stream);
    if (error)
        return error;
    if (stream == stream->device->legacy) {
        for (const model_stream *other = stream->device->streams; other; other = other->next) {
            if (other->capture != cudaStreamCaptureStatusNone && forbids_legacy_use(other))
                return cudaErrorStreamCaptureImplicit;
        }
    }
    *status = stream->capture;
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    const cudaError_t error = model_enter(__func__, 0);
    return model_leave(error ? error : model_capture_status(stream, status));
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    /* Half of its calls restore a mode, which is a kind of release. */
    const cudaError_t error = model_enter(__func__, CALL_RELEASES);
    if (!error) {
        const enum cudaStreamCaptureMode before = model_self.capture_mode;
        model_self.capture_mode = *mode;
        *mode = before;
    }
    return model_leave(error);
}

static cudaError_t begin(cudaStream_t handle, enum cudaStreamCaptureMode mode) {
    model_stream *stream = NULL;
    const cudaError_t error = model_use_stream(handle, &stream);
    if (error)
        return error;
    if (stream == stream->device->legacy)
        return cudaErrorStreamCaptureUnsupported;
    if (stream->capture != cudaStreamCaptureStatusNone)
        return cudaErrorIllegalState;
    stream->capture = cudaStreamCaptureStatusActive;
    stream->capture_mode = mode;
    stream->capturer = &model_self;
    captures++;
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    const cudaError_t error = model_enter(__func__, 0);
    return model_leave(error ? error : begin(stream, mode));
}

static cudaError_t end(cudaStream_t handle, cudaGraph_t *graph) {
    model_stream *stream = NULL;
    const cudaError_t error = model_find_stream(handle, &stream);
    if (error)
        return error;
    if (stream->capture == cudaStreamCaptureStatusNone)
        return cudaErrorIllegalState;
    const bool valid = stream->capture == cudaStreamCaptureStatusActive;
    stream->capture = cudaStreamCaptureStatusNone;
    captures--;
    *graph = valid ? model_allocate(1) : NULL;
    return valid ? cudaSuccess : cudaErrorStreamCaptureInvalidated;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    const cudaError_t error = model_enter(__func__, CALL_RELEASES);
    return model_leave(error ? error : end(stream, graph));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    const cudaError_t error = model_enter(__func__, CALL_RELEASES);
    if (!error)
        free(graph);
    return model_leave(error);
}
