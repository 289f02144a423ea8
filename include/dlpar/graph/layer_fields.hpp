// Each of the library's layers lists what decides its output, for files to write and to read:
//
//   void list_fields(FieldsOf<Linear> field) { field("features", features)("bias", bias); }
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <dlpar/core/index.hpp>
#include <dlpar/core/window.hpp>

namespace dlpar::detail {

/// It may read each, or set it.
class FieldVisitor {
 public:
  virtual void visit(const char* key, bool& value) = 0;
  virtual void visit(const char* key, Index& value) = 0;
  virtual void visit(const char* key, std::optional<Index>& value) = 0;
  virtual void visit(const char* key, double& value) = 0;
  virtual void visit(const char* key, Size2& value) = 0;
  virtual void visit(const char* key, std::vector<Index>& value) = 0;
  virtual void visit(const char* key, std::string& value) = 0;

 protected:
  ~FieldVisitor() = default;
};

/// It names the layer, since one that a user derives from that may compute something else.
template <class L>
struct FieldsOf {
  FieldVisitor& visitor;

  template <class T>
  const FieldsOf& operator()(const char* key, T& value) const {
    visitor.visit(key, value);
    return *this;
  }
};

template <class L>
concept ListsItsFields = requires(L layer, FieldsOf<L> fields) { layer.list_fields(fields); };

/// What files call it.
template <ListsItsFields L>
constexpr std::string_view stored_type() {
  if constexpr (requires { L::stored_as; }) return L::stored_as;
  return L::name;
}

}  // namespace dlpar::detail
