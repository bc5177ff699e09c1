//! The system calls against real files and sockets.

use std::fs::File;
use std::io::{ErrorKind, IoSlice, Read};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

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

fn send_vectored(socket: std::os::fd::BorrowedFd, buffers: &[IoSlice]) -> std::io::Result<usize> {
    let (plain, file) = split_at_view(buffers);
    send(socket, plain, file.as_ref())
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
    assert!(!view.is_resident(64 << 20, 1) && !view.is_resident(u64::MAX, 2));
}

#[test]
fn plain_buffers_and_views_arrive_in_order_through_partial_writes() {
    let ((first, first_bytes), (second, second_bytes)) = (file_of(2 * MIB), file_of(5000));
    let one = view_of(&first, 2 * MIB).slice(7, 2 * MIB - 7);
    let two = view_of(&second, 5000).slice(4097, 903);
    let head = vec![b'h'; MIB];
    let parts: [&[u8]; 7] = [&head, b"", &one, &two, b"\r\n", &two[1..], b"end"];
    let (one_bytes, two_bytes) = (&first_bytes[7..], &second_bytes[4097..]);
    let expected = [
        &head,
        one_bytes,
        two_bytes,
        b"\r\n",
        &two_bytes[1..],
        b"end",
    ]
    .concat();

    let (sender, mut receiver) = connection();
    let mut buffers = parts.map(IoSlice::new);
    let (mut unsent, mut received, mut piece) = (&mut buffers[..], Vec::new(), vec![0; MIB]);
    while !unsent.is_empty() {
        match send_vectored(sender.as_fd(), unsent) {
            Ok(sent) => IoSlice::advance_slices(&mut unsent, sent),
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::WouldBlock);
                let count = receiver.read(&mut piece).unwrap();
                received.extend_from_slice(&piece[..count]);
            }
        }
    }
    drop(sender);
    receiver.read_to_end(&mut received).unwrap();
    assert!(received == expected);
}

#[test]
fn a_truncated_file_is_an_error_after_what_was_sent_is_reported() {
    let (file, _) = file_of(MIB);
    let body = view_of(&file, MIB).slice(8192, 8192);
    file.set_len(4096).unwrap();
    let (sender, _receiver) = connection();
    let buffers = [IoSlice::new(b"head"), IoSlice::new(&body)];
    assert_eq!(send_vectored(sender.as_fd(), &buffers).unwrap(), 4);
    let error = send_vectored(sender.as_fd(), &buffers[1..]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn a_view_is_known_and_its_file_open_until_the_last_slice_drops_on_any_thread() {
    let (file, _) = file_of(8192);
    let view = view_of(&file, 8192);
    let (first, last) = (view.slice(0, 10), view.slice(5000, 10));
    drop((view, first));
    let buffers = [IoSlice::new(b"plain"), IoSlice::new(&last)];
    let (plain, span) = split_at_view(&buffers);
    assert_eq!((plain.len(), span.unwrap().offset), (1, 5000));
    assert_eq!(Arc::strong_count(&file), 2);
    std::thread::spawn(move || drop(last)).join().unwrap();
    assert_eq!(Arc::strong_count(&file), 1);
}
