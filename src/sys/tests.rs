//! The system calls against real files and sockets.

use std::fs::File;
use std::future::poll_fn;
use std::io::{ErrorKind, IoSlice, Read};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures_util::{FutureExt, StreamExt};

use super::*;

const MIB: usize = 1 << 20;

fn file_of(length: usize) -> (Arc<File>, Vec<u8>) {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(&bytes, 0).unwrap();
    (Arc::new(file), bytes)
}

fn view_of(file: &Arc<File>, length: usize) -> Arc<FileView> {
    FileView::map(file.clone(), length as u64).unwrap()
}

/// A non-blocking sender with a small buffer, and its receiver.
fn connection() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    rustix::net::sockopt::set_socket_send_buffer_size(&sender, 64 << 10).unwrap();
    sender.set_nodelay(true).unwrap();
    sender.set_nonblocking(true).unwrap();
    (sender, listener.accept().unwrap().0)
}

/// One write, as hyper and the socket beneath it make it.
fn send_some(socket: &TcpStream, queue: &mut impl Buf) -> std::io::Result<usize> {
    let mut buffers = [IoSlice::new(&[]); 16];
    let count = queue.chunks_vectored(&mut buffers);
    let sent = match split_at_view(&buffers[..count]) {
        (plain, Some(FilePart::Span(span))) => send(socket.as_fd(), plain, Some(&span)),
        ([], Some(FilePart::Evicted(slice))) => {
            let bytes = poll_fn(|context| slice.poll_bytes(context)).now_or_never();
            send(socket.as_fd(), &[IoSlice::new(&bytes.unwrap()?)], None)
        }
        (plain, _) => send(socket.as_fd(), plain, None),
    };
    sent.inspect(|&sent| queue.advance(sent))
}

/// All that a receiver gets of the queue.
fn deliver(mut queue: impl Buf) -> Vec<u8> {
    let (sender, mut receiver) = connection();
    let (mut received, mut piece) = (Vec::new(), vec![0; MIB]);
    while queue.has_remaining() {
        if let Err(error) = send_some(&sender, &mut queue) {
            assert_eq!(error.kind(), ErrorKind::WouldBlock);
            let count = receiver.read(&mut piece).unwrap();
            received.extend_from_slice(&piece[..count]);
        }
    }
    drop(sender);
    receiver.read_to_end(&mut received).unwrap();
    received
}

fn queued(slice: FileSlice) -> PayloadBuf {
    Payload::File(slice).into_buf()
}

#[test]
fn reads_append_all_or_nothing() {
    let (file, bytes) = file_of(10_000);
    let mut buffer = b"head".to_vec();
    read_exact_at(file.as_fd(), 4000, 6000, &mut buffer).unwrap();
    let expected = [b"head", &bytes[4000..]].concat();
    assert_eq!(buffer, expected);
    let error = read_exact_at(file.as_fd(), 4000, 6001, &mut buffer).unwrap_err();
    assert_eq!(
        error.to_string(),
        "read only 6000 of 6001 bytes at offset 4000"
    );
    assert!(!read_resident(file.as_fd(), 4000, 6001, &mut buffer));
    assert!(read_exact_at(file.as_fd(), u64::MAX, 1, &mut buffer).is_err());
    assert_eq!(buffer, expected);
}

#[test]
fn a_range_is_resident_only_if_every_page_is() {
    // A hole has no page until it is read, on any file system.
    let (file, _) = file_of(5 * MIB);
    file.set_len(64 * MIB as u64).unwrap();
    let view = view_of(&file, 64 * MIB);
    assert!(view.is_resident(0, 5 * MIB) && view.is_resident(4097, 1));
    assert!(!view.is_resident(1, 20 * MIB) && !view.is_resident(40 << 20, 1));
    assert_eq!(view.resident_length(1, 20 * MIB), 5 * MIB - 1);
    assert!(!view.is_resident(64 << 20, 1) && !view.is_resident(u64::MAX, 2));
}

#[test]
fn plain_buffers_and_views_arrive_in_order_through_partial_writes() {
    let ((first, first_bytes), (second, second_bytes)) = (file_of(2 * MIB), file_of(5000));
    let (one, two) = (view_of(&first, 2 * MIB), view_of(&second, 5000));
    let head = vec![b'h'; MIB];
    let queue = Buf::chain(&head[..], queued(one.slice(7, 2 * MIB - 7)))
        .chain(queued(two.slice(4097, 903)))
        .chain(&b"\r\n"[..])
        .chain(queued(two.slice(4097, 902)));
    let expected = [
        &head,
        &first_bytes[7..],
        &second_bytes[4097..],
        b"\r\n",
        &second_bytes[4097..4999],
    ];
    assert!(deliver(queue) == expected.concat());
}

#[test]
fn a_truncated_file_is_an_error_after_what_was_sent_is_reported() {
    let (file, _) = file_of(MIB);
    let mut queue = Buf::chain(&b"head"[..], queued(view_of(&file, MIB).slice(8192, 8192)));
    file.set_len(4096).unwrap();
    let (sender, _receiver) = connection();
    assert_eq!(send_some(&sender, &mut queue).unwrap(), 4);
    let error = send_some(&sender, &mut queue).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
}

#[test]
#[should_panic = "a file slice goes only to a plain HTTP/1 socket"]
fn a_file_slice_cannot_be_copied() {
    let (file, _) = file_of(8192);
    queued(view_of(&file, 8192).slice(0, 10)).copy_to_bytes(10);
}

/// Only the bytes before an offset may be sent. It gives zeros for the others.
struct EvictedFrom(u64);

impl Fallback for EvictedFrom {
    fn sendable(&self, offset: u64, length: usize) -> usize {
        length.min(self.0.saturating_sub(offset) as usize)
    }

    fn read(&self, range: Range<u64>) -> Pieces {
        let zeros = vec![0; (range.end - range.start) as usize];
        let pieces = zeros
            .chunks(300_000)
            .map(|piece| Ok(Bytes::copy_from_slice(piece)));
        futures_util::stream::iter(Vec::from_iter(pieces)).boxed_local()
    }
}

#[test]
fn a_slice_that_has_waited_is_sent_from_its_fallback_where_it_has_been_evicted() {
    let (file, mut bytes) = file_of(3 * MIB);
    let evicted = MIB + 4096;
    let slice = view_of(&file, 3 * MIB).slice(5, 3 * MIB - 5);
    let slice = slice.with_fallback(Box::new(EvictedFrom(evicted as u64)));
    std::thread::sleep(2 * view::CHECK_LIFETIME);
    bytes[evicted..].fill(0);
    assert!(deliver(Buf::chain(&bytes[..5], queued(slice))) == bytes);
}

#[test]
fn a_loaded_huge_page_is_resident_and_a_cut_file_is_not() {
    let (file, _) = file_of(MIB);
    file.set_len(64 * MIB as u64).unwrap();
    let view = view_of(&file, 64 * MIB);
    view.load_huge_page(4 * HUGE_PAGE);
    assert_eq!(view.still_resident_length(4 * HUGE_PAGE + 1, MIB), MIB);
    assert_eq!(view.still_resident_length(20 * HUGE_PAGE, MIB), 0);
    file.set_len(0).unwrap();
    view.load_huge_page(0);
    assert_eq!(view.still_resident_length(0, MIB), 0);
}
