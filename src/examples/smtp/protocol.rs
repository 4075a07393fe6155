//! The receiving side of SMTP (RFC 5321). It takes any mail, counts it, and keeps none of it.

use alloc::format;

use rawloop::server::{NextAction, Protocol, Session};

/// The RFC allows a command 512 bytes, and extensions add to that.
const MAX_COMMAND_BYTES: usize = 4096;

#[derive(Clone)]
pub struct SmtpSink;

/// How far one client has come. The order is HELO, then for each message MAIL, RCPT and DATA.
#[derive(Clone, Copy, Default)]
pub enum Stage {
    #[default]
    Connected,
    Greeted,
    HasSender,
    HasRecipient,
    InMessage {
        size: usize,
        is_at_line_start: bool,
    },
}

impl Protocol for SmtpSink {
    type State = Stage;

    fn on_connect(&mut self, _: &mut Stage, session: &mut Session<'_>) -> NextAction {
        session.write("220 localhost ready\r\n");
        NextAction::Continue
    }

    fn on_input(&mut self, stage: &mut Stage, session: &mut Session<'_>) -> NextAction {
        if let Stage::InMessage { size, is_at_line_start } = *stage {
            *stage = take_message_part(session, size, is_at_line_start);
            return NextAction::Continue;
        }
        let line = session.take_line();
        if line.unwrap_or(session.input()).len() > MAX_COMMAND_BYTES {
            session.write("500 line too long\r\n");
            return NextAction::Close;
        }
        let Some(line) = line else { return NextAction::Continue };
        let line = line.trim_ascii().to_ascii_uppercase();
        let verb = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        if verb == b"QUIT" {
            session.write("221 bye\r\n");
            return NextAction::Close;
        }
        let (reply, next_stage) = run_command(verb, *stage);
        session.write(reply);
        *stage = next_stage;
        NextAction::Continue
    }
}

fn run_command(verb: &[u8], stage: Stage) -> (&'static str, Stage) {
    match (verb, stage) {
        (b"HELO" | b"EHLO", _) => ("250 localhost\r\n", Stage::Greeted),
        (b"MAIL", Stage::Greeted) => ("250 ok\r\n", Stage::HasSender),
        (b"RCPT", Stage::HasSender | Stage::HasRecipient) => ("250 ok\r\n", Stage::HasRecipient),
        (b"DATA", Stage::HasRecipient) => {
            let empty = Stage::InMessage { size: 0, is_at_line_start: true };
            ("354 end with a line that is one dot\r\n", empty)
        }
        (b"MAIL" | b"RCPT" | b"DATA", _) => ("503 bad sequence of commands\r\n", stage),
        (b"NOOP", _) | (b"RSET", Stage::Connected) => ("250 ok\r\n", stage),
        (b"RSET", _) => ("250 ok\r\n", Stage::Greeted),
        (b"VRFY", _) => ("252 mail for anyone is accepted\r\n", stage),
        _ => ("500 unknown command\r\n", stage),
    }
}

/// Consumes a line of the message, or as much of one as has come, so that no line is buffered.
fn take_message_part(session: &mut Session<'_>, size: usize, is_at_line_start: bool) -> Stage {
    let input = session.input();
    let newline = input.iter().position(|&byte| byte == b'\n');
    let part = &input[..newline.map_or(input.len(), |newline| newline + 1)];
    match (part, is_at_line_start) {
        // More must come before this can be told from the end of the message.
        (b"", _) | (b"." | b".\r", true) => Stage::InMessage { size, is_at_line_start },
        (b".\r\n" | b".\n", true) => {
            session.consume(part.len());
            session.write(format!("250 took {size} bytes\r\n"));
            Stage::Greeted
        }
        _ => {
            session.consume(part.len());
            // The client puts a dot before each line that starts with one. It is not counted.
            let added_dots = usize::from(is_at_line_start && part[0] == b'.');
            let size = size + part.len() - added_dots;
            Stage::InMessage { size, is_at_line_start: newline.is_some() }
        }
    }
}
